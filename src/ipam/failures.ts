import type { Location } from "../core/config.ts";
import { toFailure } from "../core/errors.ts";
import { podName, type Owner, type Pod } from "../core/lease.ts";
import { logFailure } from "../store/events.ts";
import type { Session } from "../store/session.ts";

const LONGEST_REASON = 500;

/** Puts the failure of an ADD or a DEL into the event log, for `history` and `metrics`. */
export async function countingFailure<Result>(
  { paths }: Session<Location>,
  { containerId, ifname, pod }: Owner & { readonly pod?: Pod | undefined },
  work: Promise<Result>,
): Promise<Result> {
  try {
    return await work;
  } catch (error) {
    const { code, message } = toFailure(error);
    const reason = message.slice(0, LONGEST_REASON);
    logFailure(paths, {
      time: Date.now(),
      event: "failure",
      containerId,
      ifname,
      pod: podName(pod),
      cause: String(code),
      reason,
    });
    throw error;
  }
}
