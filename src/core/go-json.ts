// host-local's config is decoded by Go, and configs in the field lean on how Go reads JSON.
import * as z from "zod/mini";
import { ErrorCode, Failure, messageOf } from "./errors.ts";
import { Limit } from "./limits.ts";

/** Marks a field whose Go type sees `null` as an empty string, and so refuses it. */
export const refusesNull = new WeakSet<z.core.$ZodType>();

/** Marks an element that Go holds by pointer, so that `null` stays `null`. */
const keepsNull = (schema: z.core.$ZodType): boolean => schema instanceof z.ZodMiniNullable;

function endOfString(text: string, opening: number): number {
  let index = opening + 1;
  while (text[index] !== '"') index += text[index] === "\\" ? 2 : 1;
  return index;
}

/** Gives each key of valid JSON a serial number, because JSON.parse drops a repeated key where Go merges it. */
function numberKeys(text: string): string {
  const token = /["[\]{}:]/g;
  const pieces: string[] = [];
  let [depth, copied, lastString] = [0, 0, 0];
  while (token.test(text)) {
    const index = token.lastIndex - 1;
    const character = text[index];
    if (character === '"') {
      lastString = index + 1;
      token.lastIndex = endOfString(text, index) + 1;
    } else if (character === ":") {
      pieces.push(text.slice(copied, lastString), `${pieces.length}:`);
      copied = lastString;
    } else {
      depth += character === "[" || character === "{" ? 1 : -1;
      if (depth > Limit.configDepth) throw new Error(`it is nested deeper than ${Limit.configDepth} levels`);
    }
  }
  return pieces.join("") + text.slice(copied);
}

/** A document as `decode` takes it. */
export interface GoDocument {
  readonly numbered: unknown;
}

export function parseGoJson(text: string, what = "the network config"): GoDocument {
  try {
    JSON.parse(text);
    return { numbered: JSON.parse(numberKeys(text)) };
  } catch (error) {
    throw new Failure(ErrorCode.decoding, `cannot decode ${what}: ${messageOf(error)}`);
  }
}

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

function unwrap(schema: z.core.$ZodType): z.core.$ZodType {
  const isWrapper = schema instanceof z.ZodMiniOptional || schema instanceof z.ZodMiniNullable;
  return isWrapper || schema instanceof z.ZodMiniDefault ? unwrap(schema.def.innerType) : schema;
}

type OnUnknownKey = (path: string, key: string) => void;

function foldObject(
  value: object,
  shape: z.core.$ZodShape,
  earlier: unknown,
  path: string,
  onUnknown?: OnUnknownKey,
): object {
  const folded = isObject(earlier) ? earlier : {};
  const names = Object.keys(shape);
  for (const [numbered, member] of Object.entries(value) as [string, unknown][]) {
    const key = numbered.slice(numbered.indexOf(":") + 1);
    const lowerKey = key.toLowerCase().replaceAll("ſ", "s");
    const name = names.find((candidate) => candidate.toLowerCase() === lowerKey);
    const field = name === undefined ? undefined : shape[name];
    if (name === undefined || !field) onUnknown?.(path, key);
    else if (member !== null) folded[name] = fold(member, field, folded[name], `${path}.${name}`, onUnknown);
    else if (refusesNull.has(unwrap(field))) folded[name] = "";
    else if (unwrap(field)._zod.def.type !== "string") folded[name] = undefined;
  }
  return folded;
}

/** Any letter case matches, `null` is absent, a repeated object merges, and unknown keys are dropped. */
function fold(
  value: unknown,
  wrapped: z.core.$ZodType,
  earlier: unknown,
  path: string,
  onUnknown?: OnUnknownKey,
): unknown {
  const schema = unwrap(wrapped);
  if (value === null && keepsNull(wrapped)) return null;
  if (schema instanceof z.ZodMiniObject && (value === null || isObject(value))) {
    return foldObject(value ?? {}, schema.shape, earlier, path, onUnknown);
  }
  if (schema instanceof z.ZodMiniArray && (value === null || Array.isArray(value))) {
    const elements: unknown[] = value ?? [];
    return elements.map((element) => fold(element, schema.def.element, undefined, path, onUnknown));
  }
  return value;
}

function describeIssue(issue: z.core.$ZodIssue): string {
  const path = issue.path.map((step) => (typeof step === "number" ? `[${step}]` : `.${String(step)}`)).join("");
  const cause = issue.code === "invalid_type" ? `must be of type ${issue.expected}` : issue.message;
  return `${path.slice(1) || "the network config"}: ${cause}`;
}

export function decode<Schema extends z.ZodMiniType>(
  document: GoDocument,
  schema: Schema,
  onUnknown?: OnUnknownKey,
): z.output<Schema> {
  const parsed = schema.safeParse(fold(document.numbered, schema, undefined, "", onUnknown));
  if (parsed.success) return parsed.data;
  const issues = parsed.error.issues.slice(0, 3);
  const code = issues[0]?.code === "invalid_type" ? ErrorCode.decoding : ErrorCode.invalidConfig;
  throw new Failure(code, issues.map(describeIssue).join("; "));
}
