// The plugin's front door. Whatever happens, the answer is a result or a CNI error.
import { ErrorCode, Failure, toFailure } from "../core/errors.ts";
import { parseGoJson } from "../core/go-json.ts";
import { quote } from "../core/text.ts";
import { CNI_VERSIONS, LATEST_CNI_VERSION, type CniVersion } from "../core/versions.ts";
import type { Host } from "../host/host.ts";
import { add } from "./add.ts";
import { assertVersionAllows, readEnvironment, readVersion, type Verb } from "./call.ts";
import { check } from "./check.ts";
import { del } from "./del.ts";
import { gc } from "./gc.ts";
import { status } from "./status.ts";

const VERBS = new Map<string, Verb>(Object.entries({ ADD: add, DEL: del, CHECK: check, GC: gc, STATUS: status }));

export interface Invocation {
  readonly env: NodeJS.ProcessEnv;
  readonly readStdin: () => string;
  readonly host: Host;
  readonly log: (message: string) => void;
}

export interface Answer {
  readonly exitCode: 0 | 1;
  readonly stdout: string;
}

const toJson = (value: object | undefined): string => (value ? `${JSON.stringify(value, undefined, 4)}\n` : "");

export function errorAnswer(error: unknown, cniVersion: CniVersion = LATEST_CNI_VERSION): Answer {
  const { code, message, details } = toFailure(error);
  return { exitCode: 1, stdout: toJson({ cniVersion, code, msg: message, details }) };
}

export async function runPlugin({ env, readStdin, host, log }: Invocation): Promise<Answer> {
  const command = env.CNI_COMMAND ?? "";
  if (command === "VERSION") {
    return { exitCode: 0, stdout: toJson({ cniVersion: LATEST_CNI_VERSION, supportedVersions: CNI_VERSIONS }) };
  }
  let version: CniVersion | undefined;
  try {
    const verb = VERBS.get(command);
    if (!verb) throw new Failure(ErrorCode.invalidEnvironment, `unknown CNI_COMMAND: ${quote(command)}`);
    const environment = readEnvironment(env, verb);
    const document = parseGoJson(readStdin());
    version = readVersion(document);
    assertVersionAllows(command, verb, version);
    return { exitCode: 0, stdout: toJson(await verb.run({ ...environment, document, version, host, log })) };
  } catch (error) {
    return errorAnswer(error, version);
  }
}
