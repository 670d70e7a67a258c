// When two names mean the same task.

/** Splits `Acme\FooJob@archive` into the task and the method to call on it. */
export function splitTaskName(taskName: string): { task: string; method: string } {
  const at = taskName.indexOf("@");
  return at === -1
    ? { task: taskName, method: "fire" }
    : { task: taskName.slice(0, at), method: taskName.slice(at + 1) || "fire" };
}

/** Jobs mostly follow others of their task, so the last name's key is remembered. */
let lastTask = { name: "", key: "" };

/** A task name in its normal form: two names mean the same task if their keys are equal. */
export function taskKey(taskName: string): string {
  if (taskName === lastTask.name) return lastTask.key;
  const key = splitTaskName(taskName).task.trim().toLowerCase();
  // A pasted name may have a no-break space, or accents that are stored apart from their letters.
  lastTask = { name: taskName, key: /[^ -~]/.test(key) ? key.normalize("NFKC") : key };
  return lastTask.key;
}
