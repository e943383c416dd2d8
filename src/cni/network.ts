import { readConfig, type Config } from "../core/config.ts";
import { ErrorCode, Failure } from "../core/errors.ts";
import { readNodeSettings } from "../host/settings-file.ts";
import { openSession, type Session } from "../store/session.ts";
import type { Call } from "./call.ts";

export function openNetwork({ document, host, log }: Call): Session<Config> {
  const config = readConfig(document, readNodeSettings(host.root));
  config.warnings.forEach((warning) => log(warning));
  return openSession(host, config, log);
}

export function assertHasRanges({ rangeSets }: Config): void {
  if (rangeSets.length === 0) throw new Failure(ErrorCode.invalidConfig, "no IP ranges specified");
}
