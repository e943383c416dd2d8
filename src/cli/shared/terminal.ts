// Output for people. Text from outside is made printable before any colour is added.
import { isatty } from "node:tty";
import { printable } from "../../core/text.ts";
import type { State } from "../../rules/verdict.ts";
import { writeStdout } from "../../host/output.ts";

const COLOURS = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, magenta: 35, cyan: 36 } as const;
export type Colour = keyof typeof COLOURS;

export const STATE_COLOURS: Record<State, Colour> = {
  alive: "green",
  dead: "red",
  ghost: "magenta",
  unknown: "yellow",
  unwatched: "cyan",
};

export const isTerminal = (descriptor: 1 | 2): boolean => isatty(descriptor) && process.env.TERM !== "dumb";

export function paint(text: string, colour?: Colour): string {
  const safe = printable(text);
  return colour && isTerminal(1) && !process.env.NO_COLOR ? `\x1b[${COLOURS[colour]}m${safe}\x1b[0m` : safe;
}

/** The line must come from `paint`, or hold no outside text. */
export const print = (line = ""): void => writeStdout(`${line}\n`);

/** COLUMNS beats the terminal's own width. A pipe gets whole lines, for grep. */
function lineWidth(): number {
  return Number(process.env.COLUMNS) || (isatty(1) && process.stdout.columns) || Infinity;
}

/** The end of the output is what stays on such a screen. */
export const isOnScreen = (): boolean => lineWidth() < Infinity;

/** Breaks at spaces. A command in backticks stays whole where it fits, and is otherwise continued as a shell allows. */
function wrap(text: string, firstRoom: number, room: number): string[] {
  const lines: string[] = [];
  let line = "";
  const add = (word: string, reserve: number, ending: string): void => {
    const longer = line === "" ? word : `${line} ${word}`;
    const fits = longer.length + reserve <= (lines.length === 0 ? firstRoom : room);
    if (fits || (line === "" && lines.length > 0)) line = longer;
    else {
      lines.push(line + ending);
      line = word;
    }
  };
  for (const piece of text.match(/(?:`[^`]*`|\S)+/g) ?? []) {
    const words = piece.length <= room ? [piece] : (piece.match(/(?:'[^']*'|\S)+/g) ?? []);
    words.forEach((word, index) => add(word, index < words.length - 1 ? 2 : 0, index > 0 ? " \\" : ""));
  }
  return [...lines, line];
}

/** Prints the labels and then the text, whose later lines are indented. */
export function printWrapped(
  labels: readonly (readonly [text: string, colour: Colour])[],
  text: string,
  indent: number,
): void {
  const width = lineWidth();
  const taken = labels.reduce((sum, [label]) => sum + label.length, 0);
  const line = printable(text);
  const [first = "", ...rest] = taken + line.length <= width ? [line] : wrap(line, width - taken, width - indent);
  print((labels.map(([label, colour]) => paint(label, colour)).join("") + first).trimEnd());
  for (const line of rest) print(" ".repeat(indent) + line);
}

export const printJson = (value: object): void => print(JSON.stringify(value, undefined, 2));

export type Cell = string | readonly [text: string, colour: Colour];

const GAP = "  ";
const NARROWEST_TEXT = 30;
const NARROWEST_CELL = 12;
const BELOW_ROW_INDENT = 4;

/** Keeps both ends, because the pods of one Deployment differ only at the end. */
function shortened(text: string, width: number): string {
  const tail = Math.floor((width - 1) / 3);
  return text.length <= width ? text : `${text.slice(0, width - 1 - tail)}~${text.slice(text.length - tail)}`;
}

/** Breaks a word that is longer than a line, too. */
const wrapHard = (text: string, room: number): string[] =>
  wrap(text, room, room).flatMap((line) => line.match(new RegExp(`.{1,${room}}`, "g")) ?? []);

/**
 * The last column is a sentence. On a screen it is wrapped, or goes below its row if there is too little room for it.
 * If the row is still too wide, the column `flexible` is shortened.
 */
export function printTable(heading: readonly string[], rows: readonly (readonly Cell[])[], flexible = "POD"): void {
  const table = [heading.map((title): Cell => [title, "bold"]), ...rows].map((row) =>
    row.map((cell) =>
      typeof cell === "string" ? { text: printable(cell) } : { text: printable(cell[0]), colour: cell[1] },
    ),
  );
  const widthOf = (column: number): number =>
    table.reduce((widest, row) => Math.max(widest, row[column]?.text.length ?? 0), 0);
  const natural = heading.slice(0, -1).map((_, column) => widthOf(column));
  const indent = natural.reduce((sum, width) => sum + width + GAP.length, 0);
  const room = lineWidth() - indent;
  const isBelow = room < Math.min(NARROWEST_TEXT, widthOf(natural.length));
  const excess = Math.max(0, -room - GAP.length);
  const widths = natural.map((width, column) =>
    heading[column] === flexible ? Math.max(Math.min(width, NARROWEST_CELL), width - excess) : width,
  );
  for (const [index, row] of table.entries()) {
    const cells = widths.map((width, column) => {
      const { text = "", colour } = row[column] ?? {};
      return paint(shortened(text, width), colour) + " ".repeat(Math.max(0, width - text.length));
    });
    const { text = "", colour } = row.at(-1) ?? {};
    const textRoom = isBelow ? Math.max(1, lineWidth() - BELOW_ROW_INDENT) : room;
    const lines = (text.length > textRoom ? wrapHard(text, textRoom) : [text])
      .filter(Boolean)
      .map((line) => paint(line, colour));
    print([...cells, isBelow ? "" : (lines.shift() ?? "")].join(GAP).trimEnd());
    for (const line of isBelow && index === 0 ? [] : lines) {
      print(" ".repeat(isBelow ? BELOW_ROW_INDENT : indent) + line);
    }
  }
}

/** Runtimes' IDs are told apart by their first digits, as in `crictl ps`. */
export function shortId(containerId: string): string {
  if (/^[0-9a-f]{32,}$/.test(containerId)) return containerId.slice(0, 13);
  return containerId.length > 32 ? `${containerId.slice(0, 29)}...` : containerId || "-";
}

export function formatAge(seconds: number): string {
  const units = [
    ["d", 86_400],
    ["h", 3600],
    ["m", 60],
  ] as const;
  const [unit, size] = units.find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit}`;
}
