// The console's controls. Any change to them is recorded in the address, and runs the request again.
import { $, element, prose } from "./dom.js";
import { formFor } from "./form.js";
import { inputControl } from "./inputs.js";
import { storeKey, storedKey } from "./key.js";
import { watchLoad } from "./load.js";
import { OWN, PICTURES, openOwn, restoreOwn } from "./pictures.js";
import { attempt, showResults } from "./results.js";
import { get } from "./server.js";
import { labelledTask, modelTask, operatorTask } from "./tasks.js";
import { lastWorkOn, record, workOnShow } from "./work.js";

const FIRST_TASK = "harris_corners", FIRST_PICTURE = "town";
const TYPING_PAUSE = 250;

const tasks = new Map();
let backends, task, form, inputs, pictureName, startingValues;

async function start(signal) {
  watchLoad();
  const [{ operators }, { models }, found] = await Promise.all(["v1/ops", "v1/models", "v1/backends"].map(get));
  signal.throwIfAborted();
  backends = found.backends;
  tasks.clear();
  const groups = [
    listed("Labelled answers", "task:", models.filter((model) => model.task).map(labelledTask)),
    listed("Models", "model:", models.map(modelTask)),
    listed("Operators", "", operators.map(operatorTask)),
  ];
  $("task").replaceChildren(...groups.filter((group) => group.children.length));
  await openAddress(signal);
}

function listed(label, prefix, made) {
  for (const each of made) tasks.set(prefix + each.name, each);
  return element("optgroup", { label }, ...made.map((each) => new Option(each.title ?? each.name, prefix + each.name)));
}

async function openAddress(signal) {
  const work = workOnShow(), name = work.get("task") ?? FIRST_TASK;
  pictureName = work.get("picture") ?? FIRST_PICTURE;
  $("precision").value = work.get("precision") ?? "";
  if (!tasks.has(name)) {
    fill(lastWorkOn(FIRST_TASK));
    throw new Error(`This address names ${name}, which this server does not have. Choose another operator or model.`);
  }
  work.set("task", name);
  fill(work);
  record(currentWork(), false);
  await runRequest(signal);
}

function fill(work) {
  $("task").value = work.get("task");
  task = tasks.get($("task").value);
  form = formFor(task.form, task.descriptor);
  inputs = task.inputs.map(inputControl);
  $("summary").replaceChildren(...prose(task.summary));
  $("descriptor").replaceChildren(...form.nodes);
  $("descriptor").parentNode.hidden = !form.nodes.length;
  $("inputs").replaceChildren(...inputs.map((input) => input.node));
  $("inputs").parentNode.hidden = Boolean(task.takesOnlyPicture);
  $("result").scrollTop = 0;
  const controls = [...$("request").querySelectorAll("[name]")];
  startingValues = new Map(controls.map((control) => [control, control.value]));
  for (const control of controls.filter(({ name }) => work.has(name))) {
    control.value = work.get(control.name);
    control.oninput?.();
    control.closest("details")?.toggleAttribute("open", true);
  }
  showPictures();
}

function currentWork() {
  const work = new URLSearchParams({ task: $("task").value });
  if (pictureName !== FIRST_PICTURE) work.set("picture", pictureName);
  if ($("precision").value) work.set("precision", $("precision").value);
  for (const [control, value] of startingValues) if (control.value !== value) work.set(control.name, control.value);
  return work;
}

function showPictures() {
  $("pictures").replaceChildren(...[...PICTURES].map(([name, { title, canvas }]) => {
    const onclick = () => choosePicture(name);
    return element("button", { type: "button", title, ariaPressed: String(name === pictureName), onclick }, canvas);
  }));
  $("explanation").textContent = PICTURES.get(pictureName)?.explanation ?? "";
}

function choosePicture(name) {
  pictureName = name;
  showPictures();
  changed();
}

function runRequest(signal) {
  const picture = PICTURES.get(pictureName);
  if (!picture) throw new Error("An address does not carry the picture that it was made with. Choose a picture.");
  const given = inputs.flatMap((input) => input.read(picture.canvas));
  return showResults({ task, given, descriptor: form.read(), precision: $("precision").value, picture, backends }, signal);
}

function changed({ isNewPage = false, wait = 0 } = {}) {
  attempt(runRequest, wait);
  record(currentWork(), isNewPage);
}

function takeFile(file) {
  attempt(async () => {
    await openOwn(file);
    choosePicture(OWN);
  });
  $("file").value = ""; // Or the same file could not be chosen again.
}

$("request").onsubmit = (event) => event.preventDefault();
$("request").oninput = ({ target }) => {
  if (target === $("file")) {
    if (target.files.length) takeFile(target.files[0]);
  } else if (target === $("task")) {
    fill(lastWorkOn(target.value));
    changed({ isNewPage: true });
  } else {
    changed({ wait: target.tagName === "SELECT" ? 0 : TYPING_PAUSE });
  }
};
$("again").onclick = () => {
  fill(new URLSearchParams({ task: $("task").value }));
  changed({ isNewPage: true });
};
$("key").value = storedKey();
$("key").hidden = !storedKey();
$("key").oninput = () => {
  storeKey($("key").value);
  attempt(start, TYPING_PAUSE);
};
window.onpopstate = () => attempt(tasks.size ? openAddress : start);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  const [file] = event.dataTransfer.files;
  if (!file) return;
  event.preventDefault();
  if (tasks.size) takeFile(file);
};
await restoreOwn();
attempt(start);
