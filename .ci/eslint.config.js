import js from "@eslint/js";
import globals from "globals";

// These files of the console are older than its checks. Every other one is linted, and must ask for type checks.
const unchecked = [
  "{api,dom,format,main,route}.js",
  "parts/{chore,code,frame,history,record,widgets}.js",
  "views/{chore,overview,run,runs,scratchpad,sign-in}.js",
];

const asksForTypeChecks = {
  create: (context) => ({
    Program(node) {
      if (!context.sourceCode.text.startsWith("// @ts-check\n")) {
        context.report({ node, message: "Begin the file with `// @ts-check`." });
      }
    },
  }),
};

export default [
  { ignores: unchecked.map((files) => `src/web/console/${files}`) },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    plugins: { console: { rules: { "ts-check": asksForTypeChecks } } },
    rules: { "console/ts-check": "error" },
  },
];
