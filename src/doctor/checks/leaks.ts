// Leases that no living sandbox holds, and pods that use up addresses by trying again.
import { podName } from "../../core/lease.ts";
import { plural } from "../../core/text.ts";
import { wallTimeOf } from "../../host/proc/identity.ts";
import { describeTally, type State } from "../../rules/verdict.ts";
import type { Judgement } from "../../rules/plan.ts";
import { readEventLog } from "../../store/events.ts";
import { objectionTo } from "../../operator/release-by-hand.ts";
import { isFreedBySweep, sweepAdvice } from "../advice.ts";
import type { Facts } from "../facts/facts.ts";
import { AS_ROOT, ok, orElse, shellWord, some, unread, warn, type Finding } from "../finding.ts";
import { attempt } from "../facts/gathered.ts";
import { commandFor, describeLease, forEachNetwork, partialView, type Inspection } from "../facts/inspection.ts";
import { areAllStopped } from "../facts/runtimes.ts";

const RECENT_MINUTES = 10;
const SANDBOXES_HELD = 3;
const SANDBOXES_TRIED = 5;
const NAMELESS_LEAKS = 10;

/** `release` refuses a lease that may still be in use. */
function unknownAdvice({ session, look, held }: Inspection): string {
  const reasons = `${commandFor(session, "list")} gives each reason.`;
  for (const judgement of held.filter(({ verdict }) => verdict.state === "unknown")) {
    if (objectionTo(look, judgement) !== undefined) continue;
    const { address } = judgement.lease;
    return `If the sandbox of ${address} is surely gone, run ${commandFor(session, `release ${address}`)}. ${reasons}`;
  }
  return `They may still be in use, so they stay until what the reason names is mended or gone. ${reasons}`;
}

function leaked(facts: Facts, inspection: Inspection): Finding[] {
  const { session, held } = inspection;
  const report = (state: State, fix: string): Finding[] => {
    const leases = held.filter(({ verdict }) => verdict.state === state);
    const [first] = leases;
    if (!first) return [];
    const count = plural(leases.length, `${state} lease`);
    const evidence = `${some(leases.map(describeLease))}. For ${first.lease.address}, ${first.verdict.reason}`;
    return [warn(`${session.network.name} has ${count}: ${evidence}`, fix)];
  };
  const adviceFor = (state: State): string =>
    held.some((judgement) => judgement.verdict.state === state && isFreedBySweep(judgement))
      ? sweepAdvice(facts, inspection).text
      : `A sweep cannot free them from here. ${AS_ROOT}`;
  return [
    ...report("dead", adviceFor("dead")),
    ...report("ghost", `${adviceFor("ghost")} Do not delete their files: a ghost still answers for its address.`),
    ...report("unknown", unknownAdvice(inspection)),
  ];
}

/** The pods with at least `least` different sandboxes, and how many. */
function podsWith(least: number, sandboxes: readonly (readonly [pod: string, id: string])[]): Map<string, number> {
  const ids = new Map<string, Set<string>>();
  for (const [pod, id] of sandboxes) ids.set(pod, (ids.get(pod) ?? new Set<string>()).add(id));
  return new Map(
    [...ids].filter(([pod, { size }]) => pod !== "" && size >= least).map(([pod, { size }]) => [pod, size]),
  );
}

function whyItRetries(pod: string): string {
  const [name = "", namespace] = pod.split("/", 2).reverse();
  const command = `kubectl describe pod ${namespace === undefined ? "" : `-n ${shellWord(namespace)} `}${shellWord(name)}`;
  return `Each try takes a new address. \`${command}\` shows why its sandbox does not last.`;
}

function retrying({ session, held }: Inspection, since: number): Finding[] {
  const { name } = session.network;
  const isRecent = (time: number): boolean => time >= since && Math.abs(Date.now() - time) < RECENT_MINUTES * 60_000;
  const log = attempt(() => readEventLog(session.paths).events);
  const holding = podsWith(
    SANDBOXES_HELD,
    held
      .filter(({ lease }) => (lease.file?.modified ?? 0) >= since)
      .map(({ lease, record }) => [podName(record.pod) ?? "", lease.containerId]),
  );
  const tried = podsWith(
    SANDBOXES_TRIED,
    log.values
      .filter(({ event, time }) => event === "allocate" && isRecent(time))
      .map(({ pod = "", containerId = "" }) => [pod, containerId]),
  );
  const findings = [...new Set([...holding.keys(), ...tried.keys()])].map((pod) => {
    const evidence = holding.has(pod)
      ? `it holds leases for ${holding.get(pod) ?? 0} sandboxes`
      : `${tried.get(pod) ?? 0} of its sandboxes got one in the last ${RECENT_MINUTES} minutes`;
    return warn(`${name}: pod ${pod} is burning addresses on retries: ${evidence}`, whyItRetries(pod));
  });

  // An ADD that fails after host-local has answered leaves no cache entry, so nothing names its pod.
  const isNamelessLeak = ({ lease, record, verdict }: Judgement): boolean =>
    !record.pod && verdict.state === "dead" && isRecent(lease.file?.modified ?? 0);
  const nameless = held.filter(isNamelessLeak).length;
  if (nameless >= NAMELESS_LEAKS) {
    const message = `${name}: something is burning addresses on retries: ${nameless} leases that name no pod were made in the last ${RECENT_MINUTES} minutes, and are dead already`;
    findings.push(
      warn(message, "Find the pod with `kubectl get events -A --field-selector reason=FailedCreatePodSandBox`."),
    );
  }
  return [...findings, ...unread(log.errors)];
}

/** A sweeper can outlive its ADD, so the runtime's log may not have these. */
function sweepWarnings({ session, look }: Inspection): Finding[] {
  const fix = `Mend what it names, then run ${commandFor(session, "sweep")}.`;
  return (look.view.note?.warnings ?? []).map((text) =>
    warn(`${session.network.name}: the latest sweep said: ${text}`, fix),
  );
}

export async function checkLeaks(facts: Facts): Promise<Finding[]> {
  const [inspections, isStopped] = [await facts.inspections(), areAllStopped(await facts.runtimeStates())];
  // A reboot or a stop of the runtime gives every pod a new sandbox, so only those made since then can be retries.
  const since = isStopped
    ? Infinity
    : Math.max(wallTimeOf(0), ...facts.runtimeProcesses().map(({ started }) => started));
  return forEachNetwork(inspections, (inspection) => {
    const { session, held } = inspection;
    const { name } = session.network;
    const tally = describeTally(held.map(({ verdict }) => verdict.state)) || "no leases";
    return orElse(
      [
        ...leaked(facts, inspection),
        ...sweepWarnings(inspection),
        ...retrying(inspection, since),
        ...partialView(inspection),
      ],
      ok(`${name}: no leaks (${tally})`),
    );
  });
}
