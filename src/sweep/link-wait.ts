import type { SweepHost } from "../host/sweep-host.ts";
import type { Trigger } from "../rules/action.ts";

const POLL_SECONDS = 0.005;

/** The kernel tears a netns down a moment after its last holder goes. Returns the links that stayed. */
export async function awaitLinksGone(
  host: SweepHost,
  names: readonly string[],
  trigger: Trigger,
): Promise<Set<string>> {
  const longestQuiet = trigger === "routine" ? 0.25 : 1;
  let left = names;
  for (let quiet = 0; left.length > 0; quiet += POLL_SECONDS) {
    const existing = host.nodeLinkNames();
    const staying = left.filter((name) => existing.has(name));
    if (staying.length < left.length) quiet = 0;
    left = staying;
    if (left.length === 0 || quiet >= longestQuiet) break;
    await host.sleep(POLL_SECONDS);
  }
  return new Set(left);
}
