// A slow node: a cgroup of the test's own, whose processes share a fraction of one core.
import fs from "node:fs";
import path from "node:path";

const PERIOD_MICROSECONDS = 50_000;
const MOUNT_POINT = "/run/cpu";

/** The hierarchy that has the cpu controller, in cgroup v1 or v2. */
export function findCpuHierarchy() {
  const mounts = Array.from(
    fs.readFileSync("/proc/self/mounts", "utf8").matchAll(/^\S+ (\S+) (cgroup2?) (rw\S*)/gm),
    ([, folder, type, options]) => ({
      folder,
      type,
      controllers: options.split(",").filter((word) => /^cpu/.test(word)),
    }),
  );
  const controllersOf = ({ folder, type, controllers }) =>
    type === "cgroup" ? controllers : fs.readFileSync(`${folder}/cgroup.subtree_control`, "utf8").split(/\s/);
  return mounts.find((mount) => controllersOf(mount).includes("cpu"));
}

export class SlowCpu {
  constructor(share) {
    this.hierarchy = findCpuHierarchy();
    this.folder = fs.mkdtempSync(path.join(this.hierarchy.folder, "host-local-gc-"));
    const quota = Math.round(share * PERIOD_MICROSECONDS);
    const settings =
      this.hierarchy.type === "cgroup"
        ? { "cpu.cfs_period_us": PERIOD_MICROSECONDS, "cpu.cfs_quota_us": quota }
        : { "cpu.max": `${quota} ${PERIOD_MICROSECONDS}` };
    for (const [file, value] of Object.entries(settings)) fs.writeFileSync(`${this.folder}/${file}`, String(value));
    /** A command to run a program under, on a node that has the group mounted. */
    this.wrap = ["/bin/sh", "-c", 'echo $$ >"$0" && exec "$@"', `${MOUNT_POINT}/cgroup.procs`];
  }

  /** Where the machine mounts only its own part of the hierarchy, the group lies deeper in a new mount. */
  mountOn(node) {
    const { type, controllers } = this.hierarchy;
    const script = `mkdir /run/cgroups "$4"; mount -t "$1" -o "$2" cgroup /run/cgroups
      mount --bind "$(find /run/cgroups -type d -name "$3")" "$4"; umount /run/cgroups`;
    return node.sh(script, type, ["rw", ...controllers].join(), path.basename(this.folder), MOUNT_POINT);
  }

  remove() {
    fs.rmdirSync(this.folder);
  }
}
