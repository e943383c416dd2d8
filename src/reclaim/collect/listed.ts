// What the runtimes say of each lease.
import { isRuntimeId } from "../../core/lease.ts";
import type { Host } from "../../host/host.ts";
import { NO, unseen, yes, type Evidence } from "../../rules/evidence.ts";
import { isRuntimeProgram } from "../../rules/runtime.ts";
import type { Collection } from "./collect.ts";
import { Runtimes } from "./runtimes.ts";
import { isIdBack, type SignedLease } from "./signs.ts";
import { startEvidence } from "./starting.ts";

export interface Listed extends Pick<Evidence, "listed" | "start"> {
  /** The socket to remember, for a lease whose ADD named no runtime. */
  readonly listedBy: string | undefined;
}

const namesRuntime = ({ record, setup }: SignedLease): boolean =>
  record.listedBy !== undefined ||
  (setup?.runtimeSockets.length ?? 0) > 0 ||
  isRuntimeProgram(record.asker?.executable ?? "");

function isWorthAsking(lease: SignedLease, collection: Collection): boolean {
  const { record, signs } = lease;
  const mayBeListed = record.cri || (record.origin === "seen" && isRuntimeId(record.containerId));
  if (!mayBeListed || signs.isFromOtherBoot || collection.caller.kind === "gc" || isIdBack(lease, collection)) {
    return false;
  }
  // While a pod has its process, its runtime can be learnt. CRI-O's may have none later, when that runtime is down.
  const canLearn = record.cri && !namesRuntime(lease) && collection.session.network.runtimeEndpoint === undefined;
  return signs.owner.seen === "no" || canLearn;
}

async function listedOf(runtimes: Runtimes, lease: SignedLease, collection: Collection): Promise<Listed> {
  const { containerId, listedBy } = lease.record;
  const isAsked = isWorthAsking(lease, collection);
  const answer = isAsked ? await runtimes.answerFor(lease) : { problem: "the runtime was not asked" };
  // That any runtime lists it is a sign of life, even if the right one is silent.
  const lister = isAsked ? await runtimes.findLister(containerId) : undefined;
  const isIdle = lister === undefined && lease.signs.owner.seen === "no" && lease.signs.isPresent.seen === "yes";
  const start = startEvidence(lease, isIdle ? (answer.value ?? []) : [], collection);
  if (lister === undefined) return { listed: answer.value ? NO : unseen(answer.problem), start, listedBy };
  const isNews = !namesRuntime(lease) && collection.session.network.runtimeEndpoint === undefined;
  return { listed: yes(`the runtime at ${lister} lists it`), start, listedBy: isNews ? lister : listedBy };
}

/** One answer for each lease. */
export async function askRuntimes(
  host: Host,
  leases: readonly SignedLease[],
  collection: Collection,
): Promise<Listed[]> {
  const runtimes = new Runtimes(host, collection);
  const answers: Listed[] = [];
  for (const lease of leases) answers.push(await listedOf(runtimes, lease, collection));
  return answers;
}
