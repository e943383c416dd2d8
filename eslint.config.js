import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

// A layer may import only the layers after it.
const LAYERS = "cli doctor cni install operator platform sweep ipam store host rules core".split(" ");
const PURE_LAYERS = ["rules", "core"];
// The plugin runs on every pod start, reads none of a platform's own files, and leaves sweeping to a child process.
const NOT_FOR_THE_PLUGIN = ["install", "operator", "platform", "sweep"];

function layerRule(layer, index) {
  const barred = [...LAYERS.slice(0, index), ...(layer === "cni" ? NOT_FOR_THE_PLUGIN : [])];
  const upwards = {
    regex: `^(\\.\\./)+(${["main\\.ts", ...barred.map((name) => `${name}/`)].join("|")})`,
    message: `Imports point down (${LAYERS.join(" > ")}), and the plugin's skip ${NOT_FOR_THE_PLUGIN.join(", ")}.`,
  };
  const io = PURE_LAYERS.includes(layer) ? [{ regex: "^node:", message: `${layer} does no I/O.` }] : [];
  return {
    files: [`src/${layer}/**/*.ts`],
    rules: { "no-restricted-imports": ["error", { patterns: [upwards, ...io] }] },
  };
}

export default defineConfig(
  { ignores: ["dist", ".cache"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { curly: ["error", "multi-line"], "no-duplicate-imports": "error" },
  },
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-confusing-void-expression": [
        "error",
        { ignoreArrowShorthand: true, ignoreVoidReturningFunctions: true },
      ],
    },
  },
  LAYERS.map(layerRule),
  {
    files: PURE_LAYERS.map((layer) => `src/${layer}/**/*.ts`),
    rules: { "no-restricted-globals": ["error", "process", "console", "Date"] },
  },
);
