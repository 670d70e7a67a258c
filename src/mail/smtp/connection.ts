// package.json pins nodemailer, because this file relies on behaviour that nodemailer does not document: to tell "not
// sent" from "may have been delivered", and to add SMTPUTF8 for a header. Tests hold that behaviour in place.
import { isAscii } from "node:buffer";
import { connect, type Socket } from "node:net";
import { hostname } from "node:os";
import { Readable } from "node:stream";
import SMTPConnection, {
  type SMTPConnectionCustomAuthContext as AuthContext,
  type SMTPConnectionEnvelope,
} from "nodemailer/lib/smtp-connection";
import { domainOf } from "../../codec/address/mailbox.js";
import { MINUTE, SECOND } from "../../util/duration.js";
import { causeOf, type Disconnection, type RelayFeatures, type SmtpRefusal } from "../transport/transport.js";
import { LOOP_COMMAND, LOOP_STATUS, LoopError, type LoopQuestion, writeQuestion } from "./loop.js";
import type { RelaySettings } from "./settings.js";

export type SmtpFailure = SmtpRefusal | Disconnection;

/** The result of sending one message. */
export interface SendResult {
  /** By recipient. The relay accepted the mail for everyone else. */
  readonly failures: ReadonlyMap<string, SmtpFailure>;
  /** The reply to the final dot, if the relay accepted the message. */
  readonly receipt?: string;
  /** A reused connection may be at fault. Nobody has the message, so it should be sent again on a new connection. */
  readonly stale?: boolean;
}

/** The private parts of nodemailer's connection that send a command, and take its reply. */
interface Internals {
  _sendCommand(command: string, logged?: string): void;
  readonly _responseActions: ((reply: string) => void)[];
}

type Credentials = { user: string; pass: string } | { bearer: string };

/** RFC 5321, 4.5.3.2.6. A client that gives up sooner on the reply to the final dot sends duplicates. */
const MAX_SILENCE_MS = 10 * MINUTE;
const MAX_QUIT_MS = SECOND;
const SLICE_BYTES = 64 * 1024;
/** RFC 5321, 4.5.3.1.4, less the line's end. */
const MAX_COMMAND_LENGTH = 510;
const STAGES: Record<string, SmtpRefusal["stage"]> = { "MAIL FROM": "sender", "RCPT TO": "recipient" };
const FULL_NAME = /^(?!localhost\b)([a-z\d-]+\.)+(?!localdomain$)[a-z][a-z\d-]*$/i;
const SHORT_NAME = /^(?!localhost$)[a-z][a-z\d-]*$/i;

/** One SMTP session. It turns nodemailer's mix of callbacks and events into promises that always settle. */
export class SmtpConnection implements RelayFeatures {
  readonly #socket: Socket;
  readonly #smtp: SMTPConnection;
  readonly closed: Promise<void>;
  utf8 = false;
  eightBit = false;
  /** The relay is a jobq listener. */
  answersLoopQuestion = false;
  maxMessageBytes = Number.POSITIVE_INFINITY;
  #interrupt: ((error: unknown) => void) | undefined;
  #hasUtf8Headers = false;
  #used = false;
  #carriedMail = false;
  #needsReset = false;

  constructor(settings: RelaySettings, ca: string | undefined) {
    const { host, port, tls } = settings;
    // Our own socket: the host is looked up as by any other program, /etc/hosts first, and we can see it close.
    this.#socket = connect({ host, port, noDelay: true, autoSelectFamilyAttemptTimeout: 2 * SECOND });
    this.#smtp = new SMTPConnection({
      connection: this.#socket,
      host,
      port,
      name: heloName(settings),
      secure: tls === "implicit",
      requireTLS: tls === "starttls",
      ignoreTLS: tls === "none",
      tls: { ca, rejectUnauthorized: true },
      // The caller's signal sets the real limits for connecting and for the greeting.
      connectionTimeout: MAX_SILENCE_MS,
      greetingTimeout: MAX_SILENCE_MS,
      socketTimeout: MAX_SILENCE_MS,
      socketCloseTimeout: MAX_QUIT_MS,
      customAuth: { BEARER: sendBearer, PLAIN: sendPassword },
    });
    declareUtf8(this.#smtp, () => this.#hasUtf8Headers);
    this.closed = new Promise((resolve) => this.#socket.once("close", () => resolve()));
    const interrupt = (error: unknown): void => this.#interrupt?.(error);
    this.#socket.on("error", interrupt);
    this.#smtp.on("error", interrupt);
    // This is deferred because a callback with the relay's last reply may follow a few promises later.
    this.#smtp.on("end", () => setImmediate(() => interrupt(new Error("Connection closed unexpectedly"))));
  }

  get isOpen(): boolean {
    return !this.#smtp.destroyed && !this.#socket.destroyed;
  }

  async open(signal: AbortSignal): Promise<void> {
    await this.#step(signal, (done) => this.#socket.once("connect", done));
  }

  /** Waits for the greeting and TLS. */
  async greet(signal: AbortSignal): Promise<void> {
    await this.#step(signal, (done) => this.#smtp.connect(done));
    const extensions = this.#smtp.lastServerResponse || "";
    this.utf8 = /^250[ -]SMTPUTF8\b/im.test(extensions);
    this.eightBit = /^250[ -]8BITMIME\b/im.test(extensions);
    this.answersLoopQuestion = new RegExp(`^250[ -]${LOOP_COMMAND}\\s*$`, "im").test(extensions);
    this.maxMessageBytes = Number(/^250[ -]SIZE +(\d+)/im.exec(extensions)?.[1]) || Number.POSITIVE_INFINITY;
  }

  async logIn(credentials: Credentials, signal: AbortSignal): Promise<void> {
    const auth = "bearer" in credentials ? { method: "BEARER", pass: credentials.bearer } : { ...credentials };
    await this.#step(signal, (done) => this.#smtp.login(auth, done));
  }

  /** Rejects with a LoopError if mail would go round in a loop. nodemailer has no public way to send such a command. */
  async refuseLoop(question: LoopQuestion, signal: AbortSignal): Promise<void> {
    const internals = this.#smtp as unknown as Internals;
    await this.#step(signal, (done) => {
      internals._responseActions.push((reply) => done(reply.startsWith(LOOP_STATUS) ? new LoopError() : undefined));
      internals._sendCommand(writeQuestion(question));
    });
  }

  async send(from: string, to: readonly string[], message: Buffer, signal: AbortSignal): Promise<SendResult> {
    this.#hasUtf8Headers = this.utf8 && !isAscii(message.subarray(0, message.indexOf("\r\n\r\n")));
    // nodemailer notes each recipient's fate on the envelope, and leaves it there when the send fails.
    const envelope: Partial<SMTPConnectionEnvelope> = { from, to: [...to], use8BitMime: !isAscii(message) };
    const body = streamOf(message, () => gatherWrites(this.#smtp));
    const reused = this.#used;
    this.#used = true;
    try {
      if (this.#needsReset) await this.#step(signal, (done) => this.#smtp.reset(done));
      this.#needsReset = false;
      await this.#step(signal, (done) => this.#smtp.send(envelope, body, done));
      this.#carriedMail = true;
      return { failures: refusedRecipients(envelope), receipt: this.#smtp.lastServerResponse || "" };
    } catch (error) {
      const resetFailed = this.#needsReset;
      this.#needsReset = true;
      const failure = failureOf(error, body.readableEnded);
      if (failure.stage === "broken" || body.readableDidRead !== body.readableEnded) this.destroy();
      // After it has refused the sender, a relay answers each recipient only with "bad sequence of commands".
      const failures = failure.stage === "sender" ? new Map<string, SmtpFailure>() : refusedRecipients(envelope);
      for (const recipient of to) if (!failures.has(recipient)) failures.set(recipient, failure);
      const stale = reused && !signal.aborted && (resetFailed || this.#looksStale(failure, envelope));
      return { failures, stale };
    }
  }

  /** Resolves once the relay has closed its side too, so that it no longer counts this connection against its limit. */
  async quit(): Promise<void> {
    if (this.isOpen) this.#smtp.quit();
    const deadline = setTimeout(() => this.destroy(), MAX_QUIT_MS);
    await this.closed;
    clearTimeout(deadline);
  }

  destroy(): void {
    this.#smtp.close();
    this.#socket.destroy();
  }

  #looksStale(failure: SmtpFailure, { accepted = [] }: Partial<SMTPConnectionEnvelope>): boolean {
    if (failure.stage === "broken") return accepted.length === 0;
    if (/^421|too many (messages|mails).* (connection|session)/i.test(failure.reply)) return true;
    return failure.stage === "sender" && this.#carriedMail;
  }

  async #step(signal: AbortSignal, start: (done: (error?: unknown) => void) => void): Promise<void> {
    const abort = (): void => {
      this.#interrupt?.(signal.reason);
      this.destroy();
    };
    signal.addEventListener("abort", abort);
    try {
      await new Promise<void>((resolve, reject) => {
        this.#interrupt = reject;
        if (signal.aborted) abort();
        else start((error) => (error ? reject(error) : resolve()));
      });
    } finally {
      signal.removeEventListener("abort", abort);
    }
  }
}

/** The 4xx or 5xx reply behind one of nodemailer's errors. */
export function replyIn(error: unknown): string | undefined {
  const { response } = Object(error);
  return typeof response === "string" && /^[45]\d\d\b/.test(response) ? response : undefined;
}

function failureOf(error: unknown, bodySent: boolean): SmtpFailure {
  const reply = replyIn(error);
  if (reply === undefined) return { stage: "broken", cause: causeOf(error), bodySent };
  return { stage: STAGES[Object(error).command] ?? "message", reply };
}

function refusedRecipients({ rejectedErrors = [] }: Partial<SMTPConnectionEnvelope>): Map<string, SmtpFailure> {
  return new Map(rejectedErrors.map((error) => [error.recipient ?? "", failureOf(error, false)]));
}

/** The final dot is written only when this stream has ended. Until then, the relay cannot have the mail. */
function streamOf(message: Buffer, onStart: () => void): Readable {
  let sent = 0;
  return new Readable({
    read(): void {
      const start = sent;
      if (start === 0) onStart();
      sent += SLICE_BYTES;
      this.push(start < message.length ? message.subarray(start, sent) : null);
    },
  });
}

/**
 * nodemailer writes a message and its final dot separately. Joining them saves a packet, and a wake-up of the relay.
 */
function gatherWrites(smtp: SMTPConnection): void {
  const socket = (smtp as unknown as { _socket: Socket | false })._socket;
  if (!socket) return;
  socket.cork();
  setImmediate(() => socket.uncork());
}

/**
 * RFC 6531, 3.4 asks for SMTPUTF8 whenever a header has UTF-8 in it. nodemailer looks only at the envelope and has no
 * option for the parameter, so it is added to the command on its way out.
 */
function declareUtf8(smtp: SMTPConnection, isNeeded: () => boolean): void {
  const internals = smtp as unknown as Internals;
  const send = internals._sendCommand.bind(smtp);
  internals._sendCommand = (command, logged): void =>
    send(isNeeded() && /^MAIL FROM:<[^>]*>(?!.* SMTPUTF8)/.test(command) ? `${command} SMTPUTF8` : command, logged);
}

function sendBearer(context: AuthContext): Promise<void> {
  return authenticate(context, "XOAUTH2", String(context.auth.credentials.pass));
}

function sendPassword(context: AuthContext): Promise<void> {
  const { user, pass } = context.auth.credentials;
  return authenticate(context, "PLAIN", plainResponse(String(user), String(pass)));
}

export function plainResponse(user: string, password: string): string {
  return Buffer.from(`\0${user}\0${password}`).toString("base64");
}

/** nodemailer's own PLAIN and XOAUTH2 put a response of any length on the command's line. */
async function authenticate({ sendCommand }: AuthContext, mechanism: string, response: string): Promise<void> {
  const send = async (line: string): Promise<string> => (await sendCommand(line)).response.slice(0, 3);
  const command = `AUTH ${mechanism} ${response}`;
  // RFC 4954, 4: a response that does not fit on the command's line waits for the challenge.
  const fits = command.length <= MAX_COMMAND_LENGTH;
  let code = await send(fits ? command : `AUTH ${mechanism}`);
  if (!fits && code === "334") code = await send(response);
  // XOAUTH2 refuses with a challenge, and the real reply follows an empty line.
  if (code === "334") code = await send("");
  if (code !== "235") throw new Error("The login was refused");
}

/**
 * The name to give in EHLO. Google's relay turns away `localhost` and `[127.0.0.1]`, and a strict Postfix any name
 * without a dot. So a host with no full name goes by its sender's domain.
 */
export function heloName({ helo, from, bounceTo }: RelaySettings, host: string = hostname()): string {
  const domains = [from, bounceTo].map((mailbox) => mailbox && domainOf(mailbox));
  const fullName = [host, ...domains].find((name) => name && FULL_NAME.test(name));
  return helo ?? fullName ?? (SHORT_NAME.test(host) ? host : "[127.0.0.1]");
}
