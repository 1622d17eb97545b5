// The user's work: the value of each control that they changed, by its name.
// The address holds the work on show, so that it can be reloaded and shared. The tab holds the last work on each task.

export function keep(name, text) {
  try {
    sessionStorage.setItem(name, text);
  } catch {
    // The tab's storage is full. The page goes on, and an older value must not come back in this one's place.
    sessionStorage.removeItem(name);
  }
}

export const workOnShow = () => new URLSearchParams(location.hash.slice(1) || (sessionStorage.getItem("work") ?? ""));
export const lastWorkOn = (task) => new URLSearchParams(sessionStorage.getItem(`work ${task}`) ?? { task });

// Back returns to the work before the last one that `isNewPage`.
export function record(work, isNewPage) {
  keep("work", work);
  keep(`work ${work.get("task")}`, work);
  history[isNewPage ? "pushState" : "replaceState"](null, "", `#${work}`);
}
