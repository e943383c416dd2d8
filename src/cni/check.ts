import * as z from "zod/mini";
import { formatAddress, parseCidr } from "../core/address.ts";
import { parseCniArgs } from "../core/cni-args.ts";
import { ErrorCode, Failure } from "../core/errors.ts";
import { decode } from "../core/go-json.ts";
import { isInRanges } from "../core/ranges.ts";
import { leasesOnDisk } from "../ipam/release.ts";
import type { Verb } from "./call.ts";
import { assertHasRanges, openNetwork } from "./network.ts";

const prevResultSchema = z.object({
  prevResult: z.optional(z.object({ ips: z.optional(z.array(z.object({ address: z.optional(z.string()) }))) })),
});

export const check: Verb = {
  since: "0.4.0",
  variables: ["CNI_CONTAINERID", "CNI_NETNS", "CNI_IFNAME", "CNI_PATH"],
  run(call) {
    const { containerId } = call;
    const session = openNetwork(call);
    parseCniArgs(call.args);
    assertHasRanges(session.network);

    const leased = leasesOnDisk(session, call).map(({ address }) => address);
    if (leased.length === 0) {
      throw new Failure(
        ErrorCode.unknownContainer,
        `host-local: Failed to find address added by container ${containerId}`,
      );
    }
    const { prevResult } = decode(call.document, prevResultSchema);
    if (!prevResult) return undefined;

    // Other plugins of the chain may have added addresses of their own, outside our ranges.
    const reported = (prevResult.ips ?? [])
      .flatMap(({ address = "" }) => parseCidr(address) ?? [])
      .map(({ address }) => formatAddress(address));
    const isOurs = (address: string): boolean => isInRanges(session.network.rangeSets, address);
    const agrees =
      leased.every((address) => reported.includes(address)) &&
      reported.filter(isOurs).every((address) => leased.includes(address));
    if (agrees) return undefined;
    const message = `prevResult has ${reported.slice(0, 20).join(", ") || "no address"}, but container ${containerId} leases ${leased.join(", ")}`;
    throw new Failure(ErrorCode.resultMismatch, message);
  },
};
