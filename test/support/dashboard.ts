import { until } from "./wait.js";

/** What a started `jobq web` prints. */
export async function addressOf({ child, output }): Promise<URL> {
  await until(() => output.stdout.includes("\n") || child.exitCode !== null);
  if (child.exitCode !== null) throw new Error(`jobq web ended: ${output.stderr}`);
  return new URL(output.stdout.trim());
}

/** The cookie that a browser has once it has opened the address. */
export async function cookieFor(address: URL): Promise<string> {
  const response = await fetch(address, { redirect: "manual" });
  return response.headers.getSetCookie()[0].split(";")[0];
}
