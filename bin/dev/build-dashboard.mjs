// The dashboard's server is a bundle of its own that requires the library, so no other command pays for it.
import { build } from "esbuild";

const onTheLibrary = {
  name: "dashboard-on-the-library",
  setup(bundler) {
    bundler.onResolve({ filter: /^(\.\.\/)+index\.js$/ }, () => ({ path: "./index.js", external: true }));
  },
};

/** `forNode` has the options of the other bundles. */
export function buildDashboard(forNode) {
  return Promise.all([
    build({ ...forNode, entryPoints: { web: "src/web/server.ts" }, plugins: [onTheLibrary] }),
    build({
      entryPoints: ["src/web/browser/app.mjs", "src/web/browser/app.css", "src/web/browser/icon.svg"],
      loader: { ".svg": "copy" },
      bundle: true,
      minify: true,
      target: ["chrome111", "firefox121", "safari16"],
      outdir: "dist/browser",
      logLevel: "warning",
    }),
  ]);
}
