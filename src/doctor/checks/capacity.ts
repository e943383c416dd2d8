// Ranges that are full, or nearly.
import { describeTally } from "../../rules/verdict.ts";
import { usageOf, type RangeUsage } from "../../operator/usage.ts";
import { isFreedBySweep, sweepAdvice } from "../advice.ts";
import type { Facts } from "../facts/facts.ts";
import { fail, ok, orElse, warn, type Finding } from "../finding.ts";
import { commandFor, forEachNetwork, rangesUnknown, type Inspection } from "../facts/inspection.ts";
import { areAllStopped } from "../facts/runtimes.ts";

const NEARLY_FULL_PERCENT = 90n;

function judgeRange(
  facts: Facts,
  inspection: Inspection,
  isStopped: boolean,
  { range, capacity, judgements }: RangeUsage,
): Finding {
  const used = BigInt(judgements.length);
  const tally = describeTally(judgements.map(({ verdict }) => verdict.state));
  const subject = `${inspection.session.network.name}: ${range}`;
  const evidence = `${used.toString()} of ${capacity.toString()} addresses leased${tally && ` (${tally})`}`;
  if (used * 100n < capacity * NEARLY_FULL_PERCENT) return ok(`${subject} has ${evidence}`);

  const reclaimable = judgements.filter(isFreedBySweep).length;
  const advice = sweepAdvice(facts, inspection);
  const fix =
    reclaimable > 0
      ? `${reclaimable} can be taken back. ${advice.text}`
      : isStopped
        ? "Start the container runtime. While it is stopped, nothing can tell which of these pods still exist."
        : `Move pods to other nodes, or give this one a larger range. ${commandFor(inspection.session, "list")} shows who has each address.`;
  if (used < capacity) return warn(`${subject} is nearly full, with ${evidence}`, fix);
  // The leases of a network that the node has left behind stop no pod.
  const networks = facts.podNetworks().values;
  const isLeftBehind =
    reclaimable === judgements.length &&
    networks.length > 0 &&
    !networks.some(({ name }) => name === inspection.session.network.name);
  if (reclaimable > 0 && (advice.isAutomatic || isLeftBehind)) return warn(`${subject} is full, with ${evidence}`, fix);
  return fail(`${subject} is full, with ${evidence}, so new pods get "no IP addresses available in range set"`, fix);
}

export async function checkCapacity(facts: Facts): Promise<Finding[]> {
  const isStopped = areAllStopped(await facts.runtimeStates());
  return forEachNetwork(await facts.inspections(), (inspection) => {
    const { network } = inspection.session;
    const findings = usageOf(network, inspection.held).map((usage) => judgeRange(facts, inspection, isStopped, usage));
    return orElse(findings, rangesUnknown(`${network.name}: its ranges are not known`));
  });
}
