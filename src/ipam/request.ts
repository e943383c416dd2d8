// One ADD, and what it learns on its way to an address.
import type { Address } from "../core/address.ts";
import { fingerprintOf, type Attachment, type Lease } from "../core/lease.ts";
import { bestEffort } from "../host/files.ts";
import type { SweepRequest } from "../rules/sweep-request.ts";
import type { Session } from "../store/session.ts";
import { leasesOnDisk } from "./release.ts";

export interface Request {
  readonly attachment: Attachment;
  readonly wanted: readonly Address[];
  /** The uptime at which the call began. */
  readonly began: number;
  /** What this call has found in use with no lease of this network's. */
  readonly answering: Set<string>;
  /** By address: the leases that its container has had since the call began, which are an earlier ADD's. */
  readonly earlierLeases: Map<string, Lease>;
  /** What it has claimed, and given back. It takes the same again if that turns out to be free. */
  readonly givenBack: string[];
  /** It does not claim again before the inventory: the link cannot be asked, or leases seem to be missing. */
  needsInventory: boolean;
}

export function newRequest({ host, network }: Session, attachment: Attachment, wanted: readonly Address[]): Request {
  const needsInventory = network.probe === "never";
  return {
    attachment,
    wanted,
    began: host.uptime(),
    answering: new Set(),
    earlierLeases: new Map(),
    givenBack: [],
    needsInventory,
  };
}

export function sweepRequestOf(session: Session, request: Request, isForShortage: boolean): SweepRequest {
  const { attachment } = request;
  // A damaged record may no longer name its container.
  const earlierLeases = [...request.earlierLeases.values(), ...leasesOnDisk(session, attachment)];
  return {
    caller: { kind: "add" },
    // Where VMs get addresses, a lease with no trace may be a paused one's, whatever its ID. So their ADD takes no risk.
    trigger: isForShortage && attachment.sandbox.kind !== "vm" ? "shortage" : "routine",
    scope: "reclaim",
    cniPath: attachment.cniPath,
    add: {
      attachment,
      ownSandbox: bestEffort(() => session.host.identifySandbox(attachment.sandbox.path)),
      earlierLeases: earlierLeases.map(fingerprintOf),
    },
  };
}
