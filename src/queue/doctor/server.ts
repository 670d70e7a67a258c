import type { Connection } from "../wiring/connection.js";
import { type Finding, failure } from "./finding.js";

/** Whether the server is set up to keep the jobs. A driver that cannot ask has no such check. */
export async function checkServer(connection: Connection): Promise<Finding[]> {
  const check = "server";
  const { driver, queues = [] } = await connection.scope();
  if (!driver.findRisks) return [];
  try {
    const risks = await driver.findRisks(queues);
    if (!risks) return [{ check, state: "skipped", detail: "it does not let this account ask how it keeps its data" }];
    if (risks.length === 0)
      return [{ check, state: "ok", detail: "none of the settings that it shows can lose a job" }];
    return risks.map((risk) => ({ check, ...risk }));
  } catch (error) {
    return [failure(check, error)];
  }
}
