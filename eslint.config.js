import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

// A layer may import only the layers after it.
const LAYERS = ["cni", "cli", "doctor", "install", "ipam", "store", "host", "core"];

const layerRules = LAYERS.map((layer, index) => ({
  files: [`src/${layer}/**/*.ts`],
  rules: {
    "no-restricted-imports": [
      "error",
      {
        patterns: [
          {
            regex: `^(\\.\\./)+(${["main\\.ts", ...LAYERS.slice(0, index).map((above) => `${above}/`)].join("|")})`,
            message: `Imports point down: ${LAYERS.join(" > ")}.`,
          },
          ...(layer === "core" ? [{ regex: "^node:", message: "core does no I/O." }] : []),
        ],
      },
    ],
  },
}));

export default defineConfig(
  { ignores: ["dist", ".cache"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { curly: ["error", "multi-line"] } },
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
  layerRules,
  { files: ["src/core/**/*.ts"], rules: { "no-restricted-globals": ["error", "process", "console", "Date"] } },
);
