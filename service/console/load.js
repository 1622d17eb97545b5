// The server's live load, from its metrics.
import { $, element } from "./dom.js";
import { call } from "./server.js";

async function sample() {
  const totals = { seconds: performance.now() / 1000 }, text = await (await call("metrics")).text();
  for (const [, name, value] of text.matchAll(/^(\w+).* (\S+)$/gm)) totals[name] = (totals[name] ?? 0) + Number(value);
  return totals;
}

let before, timer;

export async function watchLoad() {
  let shown;
  try {
    const now = await sample();
    const rate = (name) => (before ? Math.max(0, (now[name] ?? 0) - (before[name] ?? 0)) / (now.seconds - before.seconds) : 0);
    shown = {
      CPU: `${rate("process_cpu_seconds_total").toFixed(2)} cores`,
      Memory: `${Math.round(now.process_resident_memory_bytes / 2 ** 20)} MiB`,
      Requests: `${rate("opserve_requests_total").toFixed(0)}/s`,
      Running: now.opserve_jobs_running,
      Waiting: now.opserve_queue_depth,
    };
    before = now;
  } catch (error) {
    shown = { Load: error.message };
    before = null;
  }
  const items = Object.entries(shown).map(([name, x]) => element("div", {}, element("dt", {}, name), element("dd", {}, x)));
  $("load").replaceChildren(...items);
  clearTimeout(timer);
  timer = setTimeout(watchLoad, 2000);
}
