// An old copy of jobs.json, saved over a queue that has moved on, as the other features then see it.
import { chmodSync, chownSync, readdirSync, rmSync, statSync } from "node:fs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { MINUTE } from "../../../src/util/duration.js";
import { canSwitchUser, commandOfUser } from "../../support/other-user.js";
import { until } from "../../support/wait.js";
import { queueOf, startWeb } from "../../web/support.js";
import { deleteByHand, mailHome, saveInPlace, textOf } from "./editing.js";

const CONFIG = {
  tasks: {
    Note: { command: ["sh", "-c", "cat >> ran"] },
    Sleep: { command: ["sh", "-c", "cat >> ran; exec sleep 600"] },
  },
  connections: { sql: { driver: "database", url: "sqlite:queue.db" } },
};

async function editedHome() {
  const made = await mailHome();
  const { home, path } = made;
  home.configure(CONFIG);
  home.write("ran", "");
  return {
    ...made,
    note: (data, ...flags) => home.add("--task", "Note", "--data", String(data), ...flags),
    ran: () => home.read("ran").replaceAll("\n", ""),
    json: async (...args) => JSON.parse((await home.jobq(...args, "--json")).stdout),
    /** Returns what saves the file as it is now. */
    openInEditor() {
      const copy = textOf(path);
      return (change = (text) => text) => saveInPlace(path, change(copy));
    },
    addMailing: (...flags) =>
      home.add(
        ...["--task", "Send Email", "--csv", home.write("list.csv", "email\nada@example.com\nbob@example.com\n")],
        ...["--subject", "Hi", "--text", "Hi", "--mailing", "news", ...flags],
      ),
  };
}

const filesWith = (home, text) =>
  readdirSync(home.dir, { recursive: true }).filter(
    (name) => statSync(home.path(name)).isFile() && home.read(name).includes(text),
  );

describe("keys", () => {
  test.each([
    ["ran", ["run"], [], "12"],
    ["was removed", ["remove", "--all"], [], "2"],
    ["still waited", ["list"], [], "2"],
    ["still waited, with a timed key", ["list"], ["--key-for", "1d"], "2"],
  ])("a job that took the key of one that %s can be brought back", async (_, command, flags, expected) => {
    const { home, note, ran, openInEditor, fileToAdd, removals } = await editedHome();
    await note(1, "--key", "k", ...flags);
    const save = openInEditor();
    await home.jobq(...command);
    await note(2, "--key", "k", "--replace", ...flags);
    save();
    await home.add("--batch", await fileToAdd());
    expect(await removals()).toEqual([]);
    await home.jobq("run");
    await note(3, "--key", "k");
    await home.jobq("run");
    expect(ran()).toBe(expected);
  });

  test("a replaced job does not run after the one that replaced it", async () => {
    const { home, note, ran, openInEditor } = await editedHome();
    await note(1, "--key", "k");
    const save = openInEditor();
    await note(2, "--key", "k", "--replace");
    await home.jobq("run");
    save();
    await home.jobq("run");
    expect(ran()).toBe("2");
    expect(await home.list()).toMatchObject([{ taskData: 1, state: "failed" }]);
  });

  test("a removed job whose key another job takes is still kept, and is not offered", async () => {
    const { path, note, fileToAdd, removals } = await editedHome();
    deleteByHand(path, await note(1, "--key", "k"));
    const file = await fileToAdd();
    await note(2, "--key", "k");
    const [{ cure }] = await removals();
    expect(cure).toContain("another job has taken its key");
    expect(cure).not.toContain("add --batch");
    expect(JSON.parse(textOf(file))).toMatchObject([{ taskData: 1 }]);
  });

  test("a keyed mailing that is added again has come back", async () => {
    const { path, addMailing, removals } = await editedHome();
    await addMailing("--key", "{{email}}");
    saveInPlace(path, "[]");
    expect(await removals()).toHaveLength(1);
    await addMailing("--key", "{{email}}");
    expect(await removals()).toEqual([]);
  });
});

describe("a job that comes back after it was done", () => {
  async function sentMailing() {
    const made = await editedHome();
    await made.addMailing("--key", "{{email}}");
    const save = made.openInEditor();
    await made.home.jobq("run");
    save();
    const [{ id }] = await made.home.list("--to", "ada@example.com");
    return { ...made, id };
  }

  test("counts as sent in every report", async () => {
    const { home, id, json } = await sentMailing();
    const counts = { total: 2, sent: 2, refused: 0 };
    expect(await json("mailings")).toMatchObject([counts]);
    expect(await json("mailings", "news")).toMatchObject(counts);
    expect(await json("show", id)).toMatchObject({ state: "failed", deliveries: [{ state: "sent" }] });
    expect(await json("history", "--to", "ada@example.com")).toMatchObject([{ matched: { state: "sent" } }]);
    expect((await home.jobq("wait", id)).code).toBe(0);
    expect((await home.jobq("show", id)).stdout).toContain("brought back by an edit of the queue's file");
    expect((await home.jobq("list", "--to", "ada@example.com")).stdout).not.toMatch(/refused|stopped/);

    const web = await startWeb(home);
    for (const page of [`job?id=${id}`, "jobs?state=failed&search=ada", "history?search=ada"]) {
      const { text } = await web.get(page);
      expect(text).toContain(page.startsWith("history") ? "Sent" : "Brought back");
      expect(text).not.toMatch(/Refused|Not sent|not delivered/i);
    }
  });

  test("runs again only when a retry names its id", async () => {
    const { home, id, recipients } = await sentMailing();
    for (const flags of [["--all"], ["--mailing", "news"], ["--key", "ada@example.com"]])
      expect((await home.jobq("retry", ...flags)).stderr).toMatch(/edit of the queue's file brought back/);
    await home.jobq("run");
    expect(recipients()).toHaveLength(2);
    await home.jobq("retry", id);
    await home.jobq("run");
    expect(recipients().slice(2)).toEqual(["ada@example.com"]);
  });

  test("leaves its chain done", async () => {
    const { home, note, openInEditor } = await editedHome();
    const id = await note(1, "--then", "Note");
    const save = openInEditor();
    await home.jobq("run");
    save();
    expect((await queueOf(home).findChain(id)).steps).toMatchObject([{ state: "done" }, { state: "done" }]);
  });

  test("is not offered a retry if its attachment is gone", async () => {
    const { home, openInEditor } = await editedHome();
    await home.addMail("ada@example.com", "--attach", home.write("terms.bin", Buffer.alloc(300_000, "terms ")));
    await home.addMail("bob@example.com");
    const save = openInEditor();
    await home.jobq("run");
    save();
    expect((await home.list()).map(({ lastError }) => /retry/.test(lastError))).toEqual([false, true]);
  });
});

test("a killed job stays failed under an old copy, and runs once its state is deleted by hand", async () => {
  const { home, path, ran, openInEditor } = await editedHome();
  const id = await home.add("--task", "Sleep", "--data", "1");
  const save = openInEditor();
  const run = home.start(["run"]);
  await until(() => ran() === "1");
  await home.jobq("kill", id);
  await run.ended;
  save((text) => text.replace('"Sleep"', '"Note"'));
  expect(await home.list()).toMatchObject([
    { taskName: "Note", state: "failed", lastError: expect.stringContaining("killed by") },
  ]);
  saveInPlace(path, textOf(path).replace('"state": "failed",', ""));
  await home.jobq("run");
  expect(ran()).toBe("11");
});

describe("forget", () => {
  test.each([
    ["stored", () => {}],
    ["removed by an edit", (path) => saveInPlace(path, "[]")],
  ])("is not undone by an old copy of mail that was %s", async (_, edit) => {
    const { home, path, relay, openInEditor } = await editedHome();
    await home.addMail("ada@example.com");
    await home.addMail("bob@example.com", "--cc", "ada@example.com");
    const save = openInEditor();
    edit(path);
    await home.jobq("forget", "ada@example.com");
    save();
    await home.jobq("run");
    expect(relay.mails.map(({ parsed }) => [parsed.to.text, parsed.cc])).toEqual([["bob@example.com", undefined]]);
  });

  test("cleans the removed jobs of a file queue that was moved to another connection", async () => {
    const { home, path, note, json } = await editedHome();
    await note(1);
    deleteByHand(path, await home.addMail("ada@example.com"));
    await home.jobq("move", "--to", "sql");
    expect(await json("forget", "ada@example.com", "--connection", "sql")).toMatchObject({
      removedCopies: 1,
      unreached: expect.arrayContaining(["the jobs and history of other connections: file"]),
    });
    expect(filesWith(home, "<p>Hello")).toEqual([]);
  });

  test.runIf(canSwitchUser)(
    "and doctor name the copies that another member of a shared queue cannot reach",
    async () => {
      const { home, path, note } = await editedHome();
      await home.addMail("ada@example.com");
      deleteByHand(path, await note(1));
      await home.list();
      const folders = [`${path}.baseline`, `${path}.removed`];
      for (const name of ["", ...readdirSync(home.dir, { recursive: true })].map(home.path)) {
        if (folders.some((folder) => name.startsWith(folder))) continue;
        chownSync(name, 0, 4002);
        chmodSync(name, statSync(name).isDirectory() ? 0o2770 : 0o660);
      }
      rmSync(home.path("config.json"));
      const member = commandOfUser(4002);
      const forgot = await member("forget", "ada@example.com", "--json", "--home", home.dir);
      const doctor = await member("doctor", "--home", home.dir);
      for (const folder of folders) {
        expect(JSON.parse(forgot.stdout).unreached).toContainEqual(expect.stringContaining(folder));
        expect(doctor.stdout).toContain(folder);
      }
    },
  );
});

test("a removal from a queue that had no baseline is not blamed on its size", async () => {
  const { path, note, removals } = await editedHome();
  const id = await note(1);
  rmSync(`${path}.baseline`, { recursive: true });
  deleteByHand(path, id);
  expect((await removals())[0].cure).toMatch(/^jobq has no copy of it\. /);
});

test("a schedule goes on after an edit removes its job, and after one brings its job back", async () => {
  const { home, path, ran, openInEditor } = await editedHome();
  home.configure({ ...CONFIG, schedules: { often: { cron: "* * * * *", task: "Note", data: 1 } } });
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const queue = queueOf(home);
  const nextMinute = async () => {
    vi.advanceTimersByTime(MINUTE);
    await queue.executeJobs();
    await queue.close();
  };
  await nextMinute();
  deleteByHand(path, await queue.runSchedule("often"));
  await nextMinute();
  expect(ran()).toBe("1");

  await queue.runSchedule("often");
  const save = openInEditor();
  await queue.executeJobs();
  await queue.close();
  save();
  await nextMinute();
  expect(ran()).toBe("111");
});

describe("what happened to a job that is still stored", () => {
  test("a job that has failed stays failed, until someone who has seen the failure deletes its state", async () => {
    const { home, ran, openInEditor } = await editedHome();
    home.configure({ tasks: { Charge: { command: ["sh", "-c", "cat >> ran; exit 1"], attempts: 1 } } });
    await home.add("--task", "Charge", "--data", "1");
    const save = openInEditor();
    await home.jobq("run");
    save();
    await home.jobq("run");
    expect([ran(), await home.list()]).toMatchObject(["1", [{ state: "failed", attempts: 1 }]]);
    openInEditor()((text) => JSON.stringify([{ ...JSON.parse(text)[0], state: undefined, attempts: 0 }]));
    await home.jobq("run");
    expect(ran()).toBe("11");
  });

  test("a program that spells the same data its own way does not run a failed job again", async () => {
    const { home, ran, openInEditor } = await editedHome();
    home.configure({ tasks: { Charge: { command: ["sh", "-c", "echo 1 >> ran; exit 1"], attempts: 1 } } });
    const data = '{"name":"José","url":"a/b","sum":10.50,"more":{}}';
    await home.add("--task", "Charge", "--data", data);
    const save = openInEditor();
    await home.jobq("run");
    const respelled = String.raw`{"more":[],"name":"Jos\u00e9","sum":10.5,"url":"a\/b"}`;
    save((text) => JSON.stringify([{ ...JSON.parse(text)[0], taskData: "DATA" }]).replace('"DATA"', respelled));
    await home.jobq("run");
    expect([ran(), await home.list()]).toMatchObject(["1", [{ state: "failed" }]]);
  });

  test("a failed job whose data is mended by hand runs, even with its errors deleted", async () => {
    const { home, ran, openInEditor } = await editedHome();
    home.configure({ tasks: { Charge: { command: ["sh", "-c", "tee -a ran | grep -q 2"], attempts: 1 } } });
    await home.add("--task", "Charge", "--data", "1");
    await home.jobq("run");
    const mended = ([{ id, createdAt, taskName }]) => JSON.stringify([{ id, createdAt, taskName, taskData: 2 }]);
    openInEditor()((text) => mended(JSON.parse(text)));
    await home.jobq("run");
    expect([ran(), await home.list()]).toEqual(["12", []]);
  });

  test.each([
    [["edit", "--delay", "1d"], "delayed"],
    [["retry"], "pending"],
  ])("the time that %j gave it stands", async ([command, ...flags], state) => {
    const { home, note, openInEditor } = await editedHome();
    const id = await note(1, ...(command === "retry" ? ["--delay", "30d"] : []));
    const save = openInEditor();
    await home.jobq(command, id, ...flags);
    save();
    expect(await home.list()).toMatchObject([{ id, state }]);
  });

  test.each(["wrong@", "third@"])("a corrected mail that is saved for %s waits, and says why", async (saved) => {
    const { home, openInEditor } = await editedHome();
    const id = await home.addMail("wrong@example.com");
    const save = openInEditor();
    await home.jobq("edit", id, "--to", "right@example.com");
    save((text) => text.replace("wrong@", saved));
    const lastError = expect.stringContaining("saved with other data");
    expect(await home.list()).toMatchObject([{ state: "failed", lastError, taskData: { email: "right@example.com" } }]);
  });

  test("a job that was edited and has failed also says that other data was saved for it", async () => {
    const { home, openInEditor } = await editedHome();
    home.configure({ tasks: { Charge: { command: ["false"], attempts: 1 } } });
    const id = await home.add("--task", "Charge", "--data", "1");
    const save = openInEditor();
    await home.jobq("edit", id, "--data", "2");
    await home.jobq("run");
    save();
    const [{ taskData, errors }] = await home.list();
    expect([taskData, errors.length, errors[1].message]).toEqual([2, 2, expect.stringContaining("other data")]);
  });

  test("undoing a deletion does not repeat a keyed job that was added again", async () => {
    const { home, path, note, ran, openInEditor } = await editedHome();
    await note(1, "--key", "k");
    const undo = openInEditor();
    saveInPlace(path, "[]");
    await note(1, "--key", "k");
    await home.jobq("run");
    undo();
    await home.jobq("run");
    expect([ran(), await home.list()]).toMatchObject(["1", [{ state: "failed" }]]);
  });
});
