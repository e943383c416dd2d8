// Asks the link and the runtimes about what the rest of a view leaves open.
import { probe } from "../../host/net/probe.ts";
import { NO, unseen, yes, type Evidence } from "../../rules/evidence.ts";
import { addressesToProbe } from "../../rules/inventory.ts";
import type { NodeView, ObservedLease } from "../../rules/node-view.ts";
import type { ProbeResult } from "../../rules/observations.ts";
import { mayBeListed, needsProbe } from "../../rules/questions.ts";
import { evidenceOn } from "../../rules/signs.ts";
import { indexView } from "../../rules/view-index.ts";
import type { Session } from "../../store/session.ts";
import type { Runtimes } from "./runtimes.ts";

async function probeLeases(
  session: Session,
  { links }: NodeView,
  leases: readonly ObservedLease[],
): Promise<Map<ObservedLease, ProbeResult>> {
  const results = new Map<ObservedLease, ProbeResult>();
  for (const group of Map.groupBy(leases, ({ wiring }) => JSON.stringify(wiring)).values()) {
    const addresses = group.map(({ address }) => address);
    const result = await probe(session, group[0]?.wiring, links, addresses);
    const heard = new Set(result.answered);
    for (const lease of group) {
      results.set(lease, result.answered ? { answered: heard.has(lease.address) ? [lease.address] : [] } : result);
    }
  }
  return results;
}

async function withRuntime(runtimes: Runtimes, lease: ObservedLease, { owner }: Evidence): Promise<ObservedLease> {
  const { record, isPresent } = lease;
  // While a pod has its process, its runtime can be learnt. CRI-O's may have none later, when that runtime is down.
  const isRuntimeUnknown = runtimes.socketsFor(record).length === 0;
  if (owner.seen !== "no" && !(record.cri && isRuntimeUnknown)) return lease;
  const answer = await runtimes.answerFor(record);
  // PID 1 is the asker of a plugin whose runtime died under it, and starts no sandbox.
  const isAskerRunning = record.asker?.pid !== 1 && runtimes.isRunning(record.asker);
  // That any runtime lists it is a sign of life, even if the right one is silent.
  const lister = await runtimes.findLister(record.containerId);
  if (lister !== undefined) {
    const runtime = { listed: yes(`the runtime at ${lister} lists it`), listings: [], isAskerRunning };
    return { ...lease, runtime, record: isRuntimeUnknown ? { ...record, listedBy: lister } : record };
  }
  const isIdle = owner.seen === "no" && isPresent.seen === "yes";
  const listed = answer.value ? NO : unseen(answer.problem);
  return { ...lease, runtime: { listed, listings: (isIdle && answer.value) || [], isAskerRunning } };
}

export async function addAnswers(session: Session, view: NodeView, runtimes: Runtimes): Promise<NodeView> {
  const { gracePeriod, rangeSets } = session.network;
  const index = indexView(view);
  const cases = view.leases.map((lease) => ({ lease, evidence: evidenceOn(index, lease, gracePeriod) }));
  const askRuntimes = async (): Promise<Map<ObservedLease, ObservedLease>> => {
    const answered = new Map<ObservedLease, ObservedLease>();
    for (const { lease, evidence } of cases) {
      if (mayBeListed(view, lease, evidence)) answered.set(lease, await withRuntime(runtimes, lease, evidence));
    }
    return answered;
  };
  const toProbe = cases.filter(({ lease, evidence }) => needsProbe(index, lease, evidence)).map(({ lease }) => lease);
  const askLink = async (): Promise<[ProbeResult, Map<ObservedLease, ProbeResult>]> => [
    await probe(session, view.wiring, view.links, addressesToProbe(index, rangeSets)),
    await probeLeases(session, view, toProbe),
  ];
  const [answered, [rangeProbe, probes]] = await Promise.all([askRuntimes(), askLink()]);
  const leases = view.leases.map((lease) => ({ ...(answered.get(lease) ?? lease), probe: probes.get(lease) }));
  return { ...view, leases, rangeProbe };
}
