// The flag --every, which turns a command into a service.
import { InvalidArgumentError, Option } from "commander";
import { messageOf } from "../../core/errors.ts";
import { sleep } from "../../host/clock.ts";
import { logLine } from "../../host/output.ts";
import { exitOnSignals } from "./options.ts";

const LONGEST_INTERVAL_SECONDS = 7 * 86_400;

export interface RepeatOptions {
  readonly every?: number;
}

function parseInterval(text: string): number {
  const seconds = Number(text);
  if (seconds >= 1 && seconds <= LONGEST_INTERVAL_SECONDS) return seconds;
  throw new InvalidArgumentError(`It must be a number of seconds from 1 to ${LONGEST_INTERVAL_SECONDS}.`);
}

export const everyOption = (description: string): Option =>
  new Option("--every <seconds>", description).argParser(parseInterval);

/** Without --every it runs the task once. With it, a failure is logged and the next run still comes. */
export async function repeat({ every }: RepeatOptions, task: () => Promise<void>): Promise<void> {
  if (every === undefined) return task();
  exitOnSignals();
  for (;;) {
    await task().catch((error: unknown) => logLine(messageOf(error)));
    await sleep(every);
  }
}
