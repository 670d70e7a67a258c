import { pathToFileURL } from "node:url";
import type { Handler } from "../../../model/task.js";

export type Methods = ReadonlyMap<string, Handler>;

/**
 * The functions that a payload may name. Only own, enumerable properties count, which rules out `constructor`,
 * `toString` and all else that is inherited.
 */
export async function loadMethods(path: string): Promise<Methods> {
  const namespace: { default?: unknown } = await import(pathToFileURL(path).href);
  // CommonJS arrives as the default export, and an ES module compiled to CommonJS nests its default inside that.
  const exported = namespace.default;
  const methods = new Map([...functionsOf(exported), ...functionsOf(namespace)]);
  const main = methods.get("fire") ?? methods.get("default");
  methods.delete("default");
  methods.delete("module.exports");
  if (main) methods.set("fire", main);
  if (methods.size === 0) throw new Error("it exports no function");
  return methods;
}

function functionsOf(source: unknown): [string, Handler][] {
  return Object.entries(source ?? {}).flatMap(([name, value]) =>
    typeof value === "function" ? [[name, value.bind(source)]] : [],
  );
}
