// The two things that a job's page shows of a mail: what became of each recipient, and the mail itself.
import { html } from "hono/html";
import { type FoundJob, isJobqError, type JobRecord } from "../../index.js";
import { printable } from "../../util/text.js";
import { link, type Visit } from "../context.js";
import { MAIL_SANDBOX } from "../downloads.js";
import { type Content, card, empty, facts, icon, mark, type Tone } from "./html.js";
import { explainFault } from "./layout.js";
import { fileSize, plainCause } from "./words.js";

interface RecipientOutcome {
  readonly tone: Tone;
  /** The rest of a sentence that begins with the address. */
  readonly text: string;
  readonly reply?: string;
}

const SHOWN_HEADERS = ["from", "to", "cc", "reply-to", "subject"];

export function recipientsCard(visit: Visit, found: FoundJob): Content {
  const { stored, finished } = found;
  const recipients = stored?.delivery.recipients ?? finished?.recipients;
  if (!recipients?.length) return undefined;
  const lines = recipients.map((address, index) => {
    const { tone, text, reply } = recipientOutcome(address, found);
    const canCorrect = visit.canChange && stored && stored.state !== "running" && tone !== "good";
    const action = link("act", {
      action: "readdress",
      id: stored?.job.id,
      address,
      queue: visit.params.get("queue"),
      back: visit.here,
    });
    return html`<li id="recipient-${index}">${mark(tone)}<div><p><b>${printable(address)}</b> ${text}</p>
      ${reply && html`<p class="reply">${reply}</p>`}
      ${
        canCorrect &&
        html`<details id="correct-${index}"><summary>Correct this address</summary><form class="correct" method="post" action="${action}">
        <input name="to" value="${address}" aria-label="The right address for ${address}" inputmode="email" autocapitalize="off" spellcheck="false" required>
        <button class="button primary">${stored.state === "failed" ? "Correct and send again" : "Correct"}</button></form></details>`
      }</div></li>`;
  });
  return card("recipients", "Recipients", html`<ul class="fates">${lines}</ul>`);
}

export async function mailCard({ queue, params }: Visit, job: JobRecord): Promise<Content> {
  const mail = await queue.mailOf(job).catch((error: unknown) => (isJobqError(error) ? error : Promise.reject(error)));
  if (mail === undefined) return undefined;
  if (mail instanceof Error) return card("mail", "The mail", empty("This mail cannot be shown", explainFault(mail)));
  const query = { id: job.id, queue: params.get("queue") };
  const headers = SHOWN_HEADERS.flatMap((wanted) => mail.headers.filter(({ name }) => name.toLowerCase() === wanted));
  const files = mail.attachments.map(
    ({ filename, content }, index) =>
      html`<a class="button small" href="${link("attachment", { ...query, number: index + 1 })}">${icon("download")}${printable(filename || "Attachment")} <span class="quiet">${fileSize(content.length)}</span></a>`,
  );
  return card(
    "mail",
    "The mail",
    html`<div class="envelope">${facts(headers.map(({ name, value }) => [name, printable(value)]))}</div>
      ${
        mail.html === undefined
          ? html`<pre class="letter">${mail.text}</pre>`
          : html`<iframe title="The mail as its reader will see it" sandbox="${MAIL_SANDBOX}" referrerpolicy="no-referrer" src="${link("mail", query)}"></iframe>
            <details class="inset" id="plain-text"><summary>Show the plain-text version</summary><pre class="letter">${mail.text}</pre></details>`
      }
      ${files.length > 0 && html`<p class="files">${files}</p>`}`,
    mail.html !== undefined && html`<span class="quiet">Pictures from the web are not loaded</span>`,
  );
}

/** An attempt's error joins the reasons of all its recipients. This leaves out those that name someone else. */
function partAbout(address: string, error = ""): string | undefined {
  const parts = error.split(/(?<=\)); /).filter((part) => {
    const named = / (?:refused|deferred) (\S+@\S+) \(/.exec(part)?.[1] ?? address;
    return named.toLowerCase() === address.toLowerCase() && !/^(delivered to|and) \d/.test(part);
  });
  return parts.join("; ") || undefined;
}

function recipientOutcome(address: string, { stored, finished }: FoundJob): RecipientOutcome {
  const isThis = (other: string): boolean => other.toLowerCase() === address.toLowerCase();
  if (finished?.state === "done" || (stored?.results ?? finished)?.delivered?.some(isThis))
    return {
      tone: "good",
      text: "was sent the mail: the mail server accepted it.",
      reply: finished?.state === "done" ? finished.reply : undefined,
    };
  // A job with no attempts has been retried by hand since any refusal, so everyone is asked again.
  const wasTried = !stored || stored.state === "failed" || stored.job.attempts > 0;
  const refusal = wasTried ? stored?.results?.refused.find((refused) => isThis(refused.address))?.reason : undefined;
  const reply =
    refusal ?? (wasTried ? partAbout(address, (stored?.job ?? finished)?.errors?.at(-1)?.message) : undefined);
  const cause = plainCause(reply);
  const because = cause ? `, because ${cause}.` : ".";
  if (reply?.startsWith("may have been delivered"))
    return { tone: "warn", text: `may or may not have the mail${because}`, reply };
  if (refusal || !stored || stored.state === "failed")
    return { tone: "bad", text: `did not get the mail${because}`, reply };
  if (stored.state === "running") return { tone: "busy", text: "is being sent the mail now." };
  if (reply) return { tone: "warn", text: `does not have the mail yet${because} It will be tried again.`, reply };
  return { tone: "busy", text: "does not have the mail yet. It is waiting to be sent." };
}
