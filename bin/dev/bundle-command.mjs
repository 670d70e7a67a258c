// Scripts call `jobq add` in loops, so the command is built to start quickly: it is one file, in which a module is
// evaluated when one of its exports is first used. A start pays only for the code that it reaches, and the source can
// import what it likes. In return, no module may count on being evaluated for a side effect.
import { readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { build, transform } from "esbuild";

const MAIN = "src/cli/main.ts";

/** Packages that are bundled as one module each. The other bundled ones are cut down, and copied into their importers. */
const SHARED_PACKAGES = ["commander", "chalk", "lossless-json"];

/** The source of one function, `(require, __filename)`, which bin/jobq.js compiles and calls. `options` are esbuild's. */
export async function bundleCommand(options) {
  const modules = await Promise.all((await compileApart(options)).map(definitionOf));
  return escapeToAscii(`(function (requireOutside, __filename) {"use strict";
const modules = {\n${modules.join(",\n")}};
const evaluated = new Map();
function require(name) {
  if (!Object.hasOwn(modules, name)) return requireOutside(name);
  if (!evaluated.has(name)) evaluated.set(name, modules[name](require, lazily));
  return evaluated.get(name);
}
function lazily(name) {
  let exports;
  return () => (exports ??= require(name));
}
require("${MAIN}");
})`);
}

/** Each source file that the command reaches, and each shared package, as an ES module that imports the others by name. */
async function compileApart(options) {
  const common = { ...options, format: "esm", write: false, metafile: true };
  const whole = await build({ ...common, entryPoints: [MAIN] });
  const sources = Object.keys(whole.metafile.inputs).filter((path) => /^src\/.*\.ts$/.test(path));
  const entryPoints = [...sources, ...SHARED_PACKAGES].map((name) => ({ in: name, out: name }));
  const { outputFiles } = await build({ ...common, entryPoints, plugins: [keepApart] });
  return outputFiles.map(({ path, text }) => ({ name: relative(options.outdir, path).slice(0, -".js".length), text }));
}

const keepApart = {
  name: "keep-modules-apart",
  setup(bundler) {
    bundler.onResolve({ filter: /^/ }, ({ path, importer, kind }) => {
      const from = relative(".", importer);
      // commander loads child_process, and with it Node's whole network stack, for a kind of subcommand that jobq lacks.
      if (path === "node:child_process" && from.includes("node_modules/commander/"))
        return { path, namespace: "empty" };
      if (kind === "entry-point" || !from.startsWith("src/")) return undefined;
      if (/^\..*\.js$/.test(path)) return { path: join(dirname(from), path).replace(/js$/, "ts"), external: true };
      return SHARED_PACKAGES.includes(path) ? { path, external: true } : undefined;
    });
    // In a CommonJS package, esbuild takes a file with no export for CommonJS.
    bundler.onLoad({ filter: /\.ts$/ }, ({ path }) => ({
      contents: `${readFileSync(path)}\nexport {};`,
      loader: "ts",
    }));
    bundler.onLoad({ filter: /^/, namespace: "empty" }, () => ({ contents: "" }));
  },
};

/** An ES module as a method that evaluates it and returns its exports. Each of its imports is read where it is used. */
async function definitionOf({ name, text }) {
  // For an export, esbuild would define a getter. For an `import()`, it would copy the exports. Both cost time.
  const plain = text
    .replace(/^export \{([^}]*)\};$/m, (_, list) => `__return({${list.replace(/(\S+) as ([^\s,]+)/g, "$2: $1")}});`)
    .replace(/\bimport\(("src\/[^"]+")\)/g, "Promise.resolve($1).then(require)");
  const { code } = await transform(plain, { format: "cjs", platform: "node", supported: { "dynamic-import": false } });

  const imports = new Map();
  const lazy = code
    .replace(/^var (import_\w+) = require\((".*")\);$/gm, (_, variable, source) => {
      imports.set(variable, `$${imports.size}$`);
      return `var ${imports.get(variable)} = __lazily(${source});`;
    })
    // `import * as` needs no copy of one of these modules.
    .replace(/__toESM\((require\("src\/[^"]+"\))\)/g, "$1")
    // What a module only passes on is not evaluated with it.
    .replace(/^__return\(.*/ms, (exports) => exports.replace(/(\w+): (import_\w+\.\w+)/g, "get $1() { return $2; }"))
    .replace(/\b(import_\w+)(?=\.)/g, (variable) => (imports.has(variable) ? `(${imports.get(variable)}())` : variable))
    .replace(/^__return/m, "return ");
  return `"${name}"(require, __lazily) {${(await transform(lazy, { minifyWhitespace: true, lineLimit: 200 })).code}}`;
}

/** bin/jobq.js reads the command as Latin-1, which needs no decoding. esbuild leaves other letters in regular expressions. */
function escapeToAscii(code) {
  return code.replace(/[\u0080-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
