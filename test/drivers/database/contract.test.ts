import { describe } from "vitest";
import { testContract } from "../contract.js";
import { connect, DATABASES, useServer } from "./databases.js";

for (const { name, missing, start } of DATABASES) {
  describe.skipIf(missing).concurrent(`the database driver on ${name}`, () => {
    const server = useServer(start);
    const open = (settings) => connect(server.connection.url, settings);
    testContract(
      { open },
      name === "PostgreSQL"
        ? ["countMailings", "drain", "identify"]
        : ["countMailings", "drain", "identify", "watchForJobs"],
    );
  });
}
