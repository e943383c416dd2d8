import { readLocation } from "../core/config.ts";
import { Failure, toFailure } from "../core/errors.ts";
import { bestEffort } from "../host/files.ts";
import { readNodeSettings } from "../host/settings-file.ts";
import { countingFailure } from "../ipam/failures.ts";
import { release } from "../ipam/release.ts";
import { openSession } from "../store/session.ts";
import type { Verb } from "./call.ts";

/** containerd takes a DEL error with either of these phrases for a success. */
function withoutPhrasesOfSuccess(error: unknown): Failure {
  const { code, message, details } = toFailure(error);
  return new Failure(code, message.replace(/not found|no such file or directory/gi, "missing"), details);
}

export const del: Verb = {
  since: "0.1.0",
  variables: ["CNI_CONTAINERID", "CNI_IFNAME", "CNI_PATH"],
  async run({ document, host, log, containerId, ifname, netns }) {
    // A mistake in the node's settings must not cost a lease its only DEL.
    const settings = bestEffort(() => readNodeSettings(host.root));
    const session = openSession(host, readLocation(document, settings), log);
    const owner = { containerId, ifname };
    await countingFailure(session, owner, release(session, owner, netns)).catch((error: unknown) => {
      throw withoutPhrasesOfSuccess(error);
    });
    return undefined;
  },
};
