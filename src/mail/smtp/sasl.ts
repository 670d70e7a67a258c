// The two ways to log in whose first response can outgrow a command line.
import type { SMTPConnectionCustomAuthContext as AuthContext } from "nodemailer/lib/smtp-connection";

/** RFC 5321, 4.5.3.1.4, less the line's end. */
const LONGEST_COMMAND = 510;

export function sendBearer(context: AuthContext): Promise<void> {
  return authenticate(context, "XOAUTH2", String(context.auth.credentials.pass));
}

export function sendPassword(context: AuthContext): Promise<void> {
  const { user, pass } = context.auth.credentials;
  return authenticate(context, "PLAIN", plainResponse(String(user), String(pass)));
}

export function plainResponse(user: string, password: string): string {
  return Buffer.from(`\0${user}\0${password}`).toString("base64");
}

async function authenticate({ sendCommand }: AuthContext, mechanism: string, response: string): Promise<void> {
  const send = async (line: string): Promise<string> => (await sendCommand(line)).response.slice(0, 3);
  const command = `AUTH ${mechanism} ${response}`;
  // RFC 4954, 4: a response that does not fit on the command's line waits for the challenge.
  const fits = command.length <= LONGEST_COMMAND;
  let code = await send(fits ? command : `AUTH ${mechanism}`);
  if (!fits && code === "334") code = await send(response);
  // XOAUTH2 refuses with a challenge, and the real reply follows an empty line.
  if (code === "334") code = await send("");
  if (code !== "235") throw new Error("The login was refused");
}
