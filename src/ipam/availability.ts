// STATUS: whether an ADD would get its addresses.
import type { Config } from "../core/config.ts";
import { ErrorCode, Failure } from "../core/errors.ts";
import { describeFullSet, planAllocation, type Refusal } from "../core/plan.ts";
import type { Host } from "../host/host.ts";
import { isNamedForCri, isRuntimeProgram } from "../rules/runtime.ts";
import type { Session } from "../store/session.ts";
import { readStoreOrLeaseFiles } from "../store/store.ts";
import { poolOf } from "./claim.ts";
import { readKnowledge } from "./quick-look.ts";
import { describeShortage } from "./refusal.ts";
import { sweepToEnd } from "./sweeps.ts";

const ANY_SANDBOX = { containerId: "", requests: [], held: [], previous: [] };

function findShortage(session: Session, reclaimable: readonly string[]): Refusal | undefined {
  const store = readStoreOrLeaseFiles(session.paths);
  const used = new Set(readKnowledge(session, store).inUse.map(({ address }) => address));
  for (const address of reclaimable) {
    store.leased.delete(address);
    store.journal.delete(address);
  }
  const plan = planAllocation(
    session.network,
    ANY_SANDBOX,
    poolOf(session, store, (address) => used.has(address)),
  );
  return "code" in plan ? plan : undefined;
}

/** containerd turns a failed STATUS into NetworkReady=false, where host-local's full range only stops new pods. */
function isAskedByCriRuntime(host: Host): boolean {
  const asker = host.findAsker();
  return (
    asker !== undefined && (isRuntimeProgram(asker.executable) || host.criSocketsOf(asker.pid).some(isNamedForCri))
  );
}

export async function assertAvailable(session: Session<Config>): Promise<void> {
  const { statusWhenFull } = session.network;
  if (statusWhenFull === "ready" || !findShortage(session, [])) return;
  if (statusWhenFull === "auto" && isAskedByCriRuntime(session.host)) return;
  // It frees nothing, but it starts the grace period of host-local's leases: no ADD comes while STATUS fails.
  const report = await sweepToEnd(session, { caller: { kind: "add" }, trigger: "shortage", scope: "record" });
  const reclaimable = report.leases.filter(({ planned }) => planned === "free" || planned === "clear");
  const set = findShortage(
    session,
    reclaimable.map(({ address }) => address),
  )?.set;
  if (set) throw new Failure(ErrorCode.notAvailable, describeFullSet(set) + describeShortage(set, report, new Set()));
}
