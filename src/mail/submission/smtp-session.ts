// The server's side of SMTP, as `sendmail -bs` speaks it to Swift Mailer, Symfony and Laravel.

import { MAX_JOB_BYTES } from "../../model/limits.js";
import { InputError, isJobqError } from "../../util/errors.js";
import { printable, shorten } from "../../util/text.js";
import { readEnvelopeAddresses, readEnvelopeSender } from "../raw/mail.js";
import { type ByteChunks, InputReader } from "./submit.js";

export interface SmtpPeer {
  readonly input: ByteChunks;
  /** Takes one reply, with its line end. */
  reply(text: string): void;
}

/** Resolves to the job's id once the message is safely stored. */
type Store = (message: Uint8Array, envelope: { from: string; to: string[] }) => Promise<string>;

const MAX_COMMAND_BYTES = 64 * 1024;
const MAX_REASON_LENGTH = 400;
const EXTENSIONS = ["PIPELINING", "8BITMIME", "SMTPUTF8", `SIZE ${MAX_JOB_BYTES}`];
const PATH = /^(?:MAIL FROM|RCPT TO): *(<(?:"(?:[^"\\]|\\.)*"|[^">])*>|[^\s<]+)/i;
const OK = "250 Ok";

export class SmtpSession {
  readonly #peer: SmtpPeer;
  readonly #reader: InputReader;
  readonly #store: Store;
  #envelope: Parameters<Store>[1] | undefined;

  constructor(peer: SmtpPeer, store: Store) {
    this.#peer = peer;
    this.#reader = new InputReader(peer.input);
    this.#store = store;
  }

  /** Resolves at QUIT or at the end of the input. Rejects if the input ends within a message. */
  async run(): Promise<void> {
    this.#say("220 localhost ESMTP jobq");
    for (;;) {
      const { text, isMarked } = await this.#reader.readUntil(/(?<=[\s\S]{2})\n/, MAX_COMMAND_BYTES);
      const command = Buffer.from(text, "latin1").toString().trim();
      if (/^QUIT$/i.test(command)) return this.#say("221 Bye");
      if (!isMarked) return;
      this.#say(/^DATA$/i.test(command) ? await this.#receive(text.endsWith("\r")) : this.#answer(command));
    }
  }

  #answer(command: string): string {
    const verb = command.split(" ", 1)[0]?.toUpperCase();
    if (verb === "EHLO" || verb === "HELO" || verb === "RSET") this.#envelope = undefined;
    if (verb === "EHLO") return ["localhost", ...EXTENSIONS].map(replyLine).join("\r\n");
    if (verb === "HELO" || verb === "RSET" || verb === "NOOP") return OK;
    if (verb === "VRFY") return "252 Send some mail, and it will be tried";
    if (verb !== "MAIL" && verb !== "RCPT") return "502 Unknown command";
    const path = PATH.exec(command)?.[1];
    if (path === undefined) return "501 Write MAIL FROM:<address> or RCPT TO:<address>";
    try {
      return verb === "MAIL" ? this.#begin(path) : this.#addRecipient(path);
    } catch (error) {
      return refusal(error, 501);
    }
  }

  #begin(from: string): string {
    if (this.#envelope) return "503 A mail has been begun already";
    readEnvelopeSender(from, "MAIL FROM");
    this.#envelope = { from, to: [] };
    return OK;
  }

  #addRecipient(to: string): string {
    if (!this.#envelope) return "503 MAIL FROM comes first";
    if (readEnvelopeAddresses(to, "RCPT TO").length !== 1) return "501 RCPT TO takes one address";
    this.#envelope.to.push(to);
    return OK;
  }

  /** A client that ends its lines with CRLF escapes a dot only after one, so a dot after a bare LF is text. */
  async #receive(usesCrlf: boolean): Promise<string> {
    const envelope = this.#envelope;
    if (!envelope?.to.length) return "503 MAIL FROM and RCPT TO come first";
    this.#envelope = undefined;
    this.#say("354 End the message with a line that has only a dot");
    const [end, escapingDot] = usesCrlf ? [/(?<=\r\n)\.\r\n/, /(?<=^|\r\n)\./g] : [/(?<=\n)\.\r?\n/, /(?<=^|\n)\./g];
    try {
      const { text, isMarked } = await this.#reader.readUntil(end, MAX_JOB_BYTES, true);
      const message = Buffer.from(text.replace(escapingDot, ""), "latin1");
      if (isMarked) return `250 Ok: queued as ${await this.#store(message, envelope)}`;
    } catch (error) {
      return refusal(error, 554);
    }
    throw new InputError("the input ended in the middle of a message", "That message was not queued.");
  }

  #say(reply: string): void {
    this.#peer.reply(`${reply}\r\n`);
  }
}

function replyLine(text: string, index: number, all: readonly string[]): string {
  return `250${index === all.length - 1 ? " " : "-"}${text}`;
}

/** A fault of the queue, unlike one of the message, may pass. */
function refusal(error: unknown, code: number): string {
  if (!isJobqError(error)) throw error;
  const isPermanent = error.code === "BAD_INPUT" || error.code === "USAGE";
  return `${isPermanent ? code : 451} ${shorten(printable(error.message), MAX_REASON_LENGTH)}`;
}
