// The one entry point of mail. Every `jobq add` loads it, so nodemailer, Liquid and csv-parse stay behind `import()`.
import { taskKey } from "../model/job.js";
import { EMAIL_TASK } from "./task.js";

export { standingOf } from "./delivery/progress.js";
export { senderIn, subjectIn } from "./message/mail.js";
export { MAIL_SETTINGS, type MailSetting, type MailSource, readMailSettings } from "./settings.js";
export { EMAIL_TASK, emailTask } from "./task.js";

export const isMailTask = (taskName: string): boolean => taskKey(taskName) === taskKey(EMAIL_TASK);
export const loadMerge = (): Promise<typeof import("./merge/merge.js")> => import("./merge/merge.js");
