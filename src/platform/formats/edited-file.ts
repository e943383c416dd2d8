// Files that people edit by hand: they come with a BOM, CRLF or stray quotes, and an error has to name the line.
import { parse, printParseErrorCode, type ParseError } from "jsonc-parser";
import { ErrorCode, Failure } from "../../core/errors.ts";

export const hasBom = (text: string): boolean => text.startsWith("\uFEFF");

export const withoutBom = (text: string): string => text.replace(/^\uFEFF/, "");

export const linesOf = (text: string): string[] => withoutBom(text).split(/\r\n|\r|\n/);

export function failureAt(file: string, line: number, cause: string): Failure {
  return new Failure(ErrorCode.invalidConfig, `${file}, line ${line}: ${cause}`);
}

export function assertUtf8(file: string, text: string): void {
  if (text.includes("\0")) throw failureAt(file, 1, "it has NUL bytes; save it as UTF-8, not UTF-16");
}

export function parseEditedJson(file: string, original: string): unknown {
  assertUtf8(file, original);
  const text = withoutBom(original);
  try {
    return JSON.parse(text);
  } catch {
    const errors: ParseError[] = [];
    parse(text, errors, { disallowComments: true });
    const [error] = errors;
    const cause = error
      ? printParseErrorCode(error.error)
          .replace(/\B[A-Z]/g, " $&")
          .toLowerCase()
      : "invalid symbol";
    throw failureAt(file, linesOf(text.slice(0, error?.offset ?? 0)).length, `it is not valid JSON (${cause})`);
  }
}
