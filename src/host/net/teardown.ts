// Taking a sandbox off the network. Each step can be repeated.
import fs from "node:fs";
import path from "node:path";
import type { Netns } from "../../core/lease.ts";
import type { Link } from "../../rules/observations.ts";
import { bestEffort, underRoot } from "../files.ts";
import { ownNetns } from "../proc/identity.ts";
import { runTool } from "../tools.ts";
import { ip, ipBatch } from "./ip.ts";
import { isPresent } from "./sandbox.ts";

const PATHS_PER_UMOUNT = 500;

/** The files of those that are still what they were, and never the node's own. */
function verifiedFiles(root: string, namespaces: readonly Netns[]): string[] {
  const own = ownNetns();
  const verified = namespaces.filter(
    (netns) => netns.kind === "mount" && netns.inode !== own.ino && isPresent(root, netns).seen === "yes",
  );
  return [...new Set(verified.map((netns) => fs.realpathSync.native(underRoot(root, netns.path))))];
}

/** `umount` reads the node's whole mount table for each path. `ip` does not, but it knows only its own folder. */
async function deleteNamed(files: readonly string[]): Promise<void> {
  const folder = bestEffort(() => fs.realpathSync.native("/var/run/netns"));
  const commands = files
    .filter((file) => path.dirname(file) === folder && /^\w[\w.-]*$/.test(path.basename(file)))
    .map((file) => `netns delete ${path.basename(file)}`);
  // Whatever it leaves is unmounted next.
  if (commands.length > 0) await ipBatch(commands).catch(() => undefined);
}

export async function unmountNamespaces(root: string, namespaces: readonly Netns[]): Promise<void> {
  for (let from = 0; from < namespaces.length; from += PATHS_PER_UMOUNT) {
    const batch = namespaces.slice(from, from + PATHS_PER_UMOUNT);
    await deleteNamed(verifiedFiles(root, batch));
    const files = verifiedFiles(root, batch);
    if (files.length === 0) continue;
    try {
      // -c tells umount that the paths are resolved already. BusyBox ignores it.
      await runTool("umount", ["-l", "-c", ...files]);
    } finally {
      // Removing the mount point also detaches its copies in other mount namespaces. One that is mounted here stays.
      for (const file of files) bestEffort(() => fs.unlinkSync(file));
    }
  }
}

/** By its index, because another link may have taken its name. Deleting either end of a veth takes the other with it. */
export async function deleteLink({ index }: Pick<Link, "index">, netnsPath?: string): Promise<void> {
  await ip(["link", "delete", "dev", `if${index}`], { netnsPath });
}

export async function deleteAddress(cidr: string, { name }: Link, netnsPath: string): Promise<void> {
  await ip(["addr", "delete", cidr, "dev", name], { netnsPath });
}
