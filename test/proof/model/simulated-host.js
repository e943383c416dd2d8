// What one call sees of a simulated node: the `Host` interface of src/host/host.ts.
const HOST_NETNS = 1;
const BRIDGE = { name: "cni0", index: 2, cidrs: ["10.1.0.1/24"], routed: [] };

/** A blind caller shares the node's links and files, and sees none of its processes or mounts. */
export function simulatedHost(node, { isBlind, meanwhile, asker }) {
  const all = () => [...node.sandboxes];
  const visible = () => (isBlind ? [] : all());
  const mountedAt = (path) => visible().find(({ netns, world }) => netns === path && world.isMounted);
  const doorOf = ({ netns, world }) => [
    world.isMounted && netns,
    world.holder === "descriptor" && `/fd${netns}`,
    world.process && `/proc/${world.process.pid}/task/${world.process.pid}/ns/net`,
  ];
  const behind = (door) => visible().find((sandbox) => doorOf(sandbox).includes(door));
  const identify = (path) => {
    const found = mountedAt(path);
    if (found) return { kind: "mount", path, inode: found.inode, ctime: found.world.ctime };
    return { kind: path === "/dev/null" ? "vm" : path === "/etc/passwd" ? "file" : "missing", path };
  };
  const isPresent = ({ kind, path, inode, ctime }) => {
    const found = mountedAt(path);
    return kind === "file" || (kind === "mount" && found?.inode === inode && found.world.ctime === ctime)
      ? { seen: "yes", detail: "" }
      : { seen: "no" };
  };
  const unplug = ({ world }) => Object.assign(world, { veth: undefined, address: undefined });

  return {
    root: "/",
    identity: () => ({ boot: `boot-${node.boots}`, init: isBlind ? "2-2" : "1-1", hostNetns: "7" }),
    uptime: () => node.uptime,
    sleep: async () => {},
    findAsker: () => asker && { pid: asker.pid, start: asker.start, executable: asker.executable },
    vantageProblem: () => undefined,
    identifySandbox: identify,
    identifyForAdd: identify,
    isPresent,

    scanProcesses() {
      const processes = [
        !isBlind && node.runtime,
        ...visible().flatMap(({ world }) => [world.process, world.plugin]),
      ].filter(Boolean);
      const threads = visible()
        .filter(({ world }) => world.process)
        .map(({ inode, world: { process } }) => [inode, [{ pid: process.pid, tid: process.pid }]]);
      return { processes, threads: new Map([[HOST_NETNS, [{ pid: 1, tid: 1 }]], ...threads]) };
    },
    findPins: () => ({
      pins: visible().flatMap((sandbox) =>
        ["mount", "descriptor"].flatMap((kind, index) => {
          const path = doorOf(sandbox)[index];
          return path
            ? [{ kind, inode: sandbox.inode, description: kind, door: { path, ctime: sandbox.world.ctime } }]
            : [];
        }),
      ),
    }),
    inodeAt: (door) => behind(door)?.inode,
    hostNetns: () => HOST_NETNS,
    nodeAddresses: () => ["10.1.0.1"],
    addressesSeenBy: (_, inode) =>
      inode === HOST_NETNS
        ? ["10.1.0.1"]
        : [all().find((sandbox) => sandbox.inode === inode).world.address ?? []].flat(),
    async nodeLinks() {
      const veths = all().filter(({ world }) => world.veth);
      const leadsTo = ({ netns, inode }) => (mountedAt(netns) ? inode : undefined);
      return [
        BRIDGE,
        ...veths.map((sandbox) => ({
          ...sandbox.world.veth,
          master: "cni0",
          peerIndex: 2,
          leadsTo: leadsTo(sandbox),
          cidrs: [],
          routed: [],
        })),
      ];
    },
    nodeLinkNames: () => new Set(all().map(({ world }) => world.veth?.name)),
    async linksIn(door) {
      const { veth, address } = behind(door).world;
      return veth
        ? [{ name: "eth0", index: 2, peerIndex: veth.index, cidrs: address ? [`${address}/24`] : [], routed: [] }]
        : [];
    },
    readCache: () => ({ entries: [...node.cache.values()], problems: new Map() }),
    async askRuntimes() {
      if (isBlind || !node.runtime) return { problem: "the runtime is down" };
      return {
        value: {
          sandboxIds: new Set(node.listed),
          sockets: ["/run/cri.sock"],
          servers: [node.runtime],
          runningSince: node.runtimeSince,
        },
      };
    },

    async unmountNamespaces(namespaces) {
      for (const sandbox of namespaces
        .filter((netns) => isPresent(netns).seen === "yes")
        .map(({ path }) => mountedAt(path))) {
        sandbox.world.isMounted = false;
        if (!sandbox.world.process && !sandbox.world.holder) node.destroy(sandbox);
      }
    },
    deleteLink: async (name, door) =>
      void unplug(door ? behind(door) : all().find(({ world }) => world.veth?.name === name)),
    // The last step before the leases are removed: the worst moment for another call to come.
    async forgetNeighbours() {
      const interlude = meanwhile;
      meanwhile = undefined;
      await interlude?.();
    },
  };
}
