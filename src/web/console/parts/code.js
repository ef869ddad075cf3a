// Shows Rhai, YAML and JSON with colours and line numbers, and edits it.

import { h } from "../dom.js";
import { prose } from "./widgets.js";

const KEYWORDS =
  "as|break|catch|const|continue|do|else|export|fn|for|if|import|in|let|loop|private|return|switch|this|throw|try|until|while";
const QUOTED = /"(?:[^"\\\n]|\\.)*"?/.source;
const NUMBER = /\b(?:\d[\w.]*?(?=\.\.|\.[a-z]|[^\w.]|$)|true\b|false\b|null\b)/.source;

const grammar = (rules) =>
  new RegExp(
    Object.entries(rules)
      .map(([kind, source]) => `(?<${kind}>${source})`)
      .join("|"),
    "gm",
  );

const GRAMMARS = {
  rhai: grammar({
    comment: /\/\/.*|\/\*[^]*?(?:\*\/|(?![^]))/.source,
    string: `${QUOTED}|'(?:[^'\\\\\\n]|\\\\.)'|\`[^\`]*\`?`,
    keyword: `(?<![\\w.])(?:${KEYWORDS})\\b`,
    number: NUMBER,
    call: /\b[a-z_]\w*(?=\(|::)/.source,
    key: /(?<![\w.])(?:event|params)\b/.source,
  }),
  yaml: grammar({
    comment: /(?<!\S)#.*/.source,
    string: `${QUOTED}|(?<!\\w)'[^'\\n]*'`,
    key: /(?<![\w./-])\w[\w./-]*(?=:(?:\s|$))/.source,
    number: `(?<![\\w./-])${NUMBER}(?![\\w./-])`,
  }),
  text: /$^(?<none>.)/g,
  json: grammar({ key: `"(?:[^"\\\\\\n]|\\\\.)*"(?=:)`, string: QUOTED, number: NUMBER }),
};

// Colouring more than this would make the page slow.
const MAX_COLOURED_CHARS = 200_000;
const MAX_CACHED = 300;
const cache = new Map();

export const languageOf = (file) => (file.endsWith(".rhai") ? "rhai" : "yaml");

/** One element for each line of `text`. They are cached, so drawing them again costs nothing. */
function colouredLines(text, language) {
  const key = `${language} ${text}`;
  if (cache.has(key)) return cache.get(key);
  const lines = [[]];
  const add = (piece, kind) =>
    piece.split(/\r?\n/).forEach((part, index) => {
      if (index) lines.push([]);
      if (part) lines.at(-1).push(kind ? h(`span.t-${kind}`, part) : part);
    });
  let end = 0;
  for (const match of text.slice(0, MAX_COLOURED_CHARS).matchAll(GRAMMARS[language])) {
    add(text.slice(end, match.index));
    add(
      match[0],
      Object.keys(match.groups).find((kind) => match.groups[kind] !== undefined),
    );
    end = match.index + match[0].length;
  }
  add(text.slice(end));
  if (cache.size >= MAX_CACHED) cache.clear();
  return cache
    .set(
      key,
      lines.map((parts) => h("span.text", parts)),
    )
    .get(key);
}

/** A listing. Each of `marks` is `{line, tone, text}`, and shows under its line. */
export function listing(text, language, { label, marks = [], firstLine = 1 }) {
  const lines = colouredLines(text.replace(/\r?\n$/, ""), language);
  // An error at the end of a file lies on the line after its last.
  const lineOf = (mark) => mark.line && Math.min(mark.line, firstLine + lines.length - 1);
  const rows = lines.map((line, index) => {
    const here = marks.filter((mark) => lineOf(mark) === firstLine + index);
    return [
      h("div.line", { class: here[0] && `marked ${here[0].tone}`, "data-number": firstLine + index }, line),
      here.map((mark) => h("div.remark", { class: mark.tone }, prose(mark.text), mark.link)),
    ];
  });
  return h("div.code.numbered", { key: label, tabindex: 0, role: "region", "aria-label": label }, rows);
}

export const snippet = (text, language) =>
  h(
    "div.code",
    colouredLines(text, language).map((line) => h("div.line", line)),
  );

/** A text area that lies over its own coloured copy. `submit` is called on Ctrl+Enter. */
export function editor(text, language, { label, placeholder, marks = [], change, submit }) {
  const tone = (number) => marks.find((mark) => mark.line === number)?.tone;
  const rows = colouredLines(text, language).map((line, index) =>
    h("div.line", { class: tone(index + 1) && `marked ${tone(index + 1)}`, "data-number": index + 1 }, line),
  );
  const onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    submit();
  };
  const plain = { spellcheck: "false", autocapitalize: "off", autocomplete: "off" };
  const oninput = (event) => change(event.target.value);
  return h(
    "div.editor",
    h("div.code.numbered", { "aria-hidden": "true" }, rows),
    h("textarea", { ...plain, "aria-label": label, placeholder, value: text, oninput, onkeydown }),
  );
}
