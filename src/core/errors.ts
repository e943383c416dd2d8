/** Codes below 100 are the CNI specification's. All of them are a public interface. */
export const ErrorCode = {
  incompatibleVersion: 1,
  invalidEnvironment: 4,
  unknownContainer: 3,
  io: 5,
  decoding: 6,
  invalidConfig: 7,
  tryAgain: 11,
  notAvailable: 50,
  rangeFull: 100,
  duplicate: 101,
  addressTaken: 102,
  resultMismatch: 103,
  newerStore: 104,
  internal: 199,
} as const;

export type ErrorCode = (typeof ErrorCode)[keyof typeof ErrorCode];

/** The one error type. The plugin prints it as CNI JSON, and a command as a sentence. */
export class Failure extends Error {
  readonly code: ErrorCode;
  readonly details: string | undefined;

  constructor(code: ErrorCode, message: string, details?: string) {
    super(message);
    this.code = code;
    this.details = details;
  }
}

/** A program that is missing, failed, or printed what cannot be read. The message names it. */
export class ToolFailure extends Failure {
  /** Set when the program ran, and ended by itself with an error. */
  readonly exit: { readonly status: number; readonly stderr: string } | undefined;

  constructor(message: string, exit?: ToolFailure["exit"]) {
    super(ErrorCode.io, message);
    this.exit = exit;
  }
}

export const exitStatusOf = (error: unknown): number | undefined =>
  error instanceof ToolFailure ? error.exit?.status : undefined;

/** The `ENOENT` of a system error. */
export function errnoOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function toFailure(error: unknown): Failure {
  if (error instanceof Failure) return error;
  if (errnoOf(error) !== undefined) return new Failure(ErrorCode.io, messageOf(error));
  return new Failure(ErrorCode.internal, `internal error: ${messageOf(error)}`);
}
