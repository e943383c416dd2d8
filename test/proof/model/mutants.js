// Each mutant breaks one rule in the source. It is a list of edits: a file, the text to find, and what replaces it.

const never = (file, condition) => [[file, condition, "false"]];
const always = (file, condition) => [[file, condition, "true"]];

const TRACELESS_IS_NOT_ASKED = [["rules/questions.ts", "if (isTraceless &&", "if (false &&"]];

const VERDICT = {
  "the runtime's list is ignored": never("rules/verdict.ts", 'evidence.listed.seen === "yes"'),
  "a silent runtime lists nothing": never("rules/verdict.ts", 'listed.seen === "unseen"'),
  "any sandbox can be a ghost": [["ipam/claim.ts", "cri: isCri", "cri: true"]],
  "there is no grace period": always("rules/verdict.ts", "start.age >= start.gracePeriod"),
  "a partial view is trusted": [["rules/verdict.ts", "if (evidence.hidden)", "if (false)"]],
  "wire signs are ignored": [["rules/verdict.ts", "anyOf(evidence.wire, evidence.holder)", "evidence.holder"]],
  "holders are ignored": [["rules/verdict.ts", "anyOf(evidence.wire, evidence.holder)", "evidence.wire"]],
  "a VM is judged like a netns": never("rules/verdict.ts", 'sandbox === "vm"'),
  "a sandbox's addresses are judged apart": always("rules/verdict.ts", "!isReclaimable(own)"),
  "a lease with no trace is dead whatever its ID": always("rules/verdict.ts", "isRuntimeId(containerId)"),
  "a file that was made with touch is a torn lease": never("rules/verdict.ts", "evidence.isReserved"),
  "a shim with no child keeps the dead": always("rules/verdict.ts", 'evidence.listed.seen !== "no"'),
};

const ACTION = {
  "a deleted lease is not put back": [
    ["rules/action.ts", 'if (wire.seen === "yes") return "in-use"', 'if (wire.seen === "yes") return "unused"'],
  ],
  "a lost directory passes for a DEL": never("rules/action.ts", "deletion.isDirectoryLost"),
  "a deleted lease that is out of view is forgotten": [
    ["rules/action.ts", '"hidden") return { kind: "keep" }', '"hidden") return { kind: "forget" }'],
  ],
  "a failed tool forgets a deleted lease": [["rules/action.ts", '? "unclear" : "unused"', '? "unused" : "unused"']],
  "host-local's DEL is undone": [
    [
      "rules/action.ts",
      'if (fileState === "unused")',
      'if (fileState === "unused") return { kind: "keep" };\nif (false)',
    ],
  ],
  "a dry run frees": [["rules/action.ts", 'return mode === "on" ?', "return true ?"]],
};

const REACH = {
  "any netns is on the network": always("rules/reach.ts", "inode === topology.hostNetns"),
  "no netns is on the network": [
    ["rules/reach.ts", "links?.some((link) => mayLeadThere(link, inode, topology, wiring, seen)) ?? true", "false"],
  ],
  "any link of the node is on the network": [["rules/reach.ts", "if (!wiring ||", "if (true ||"]],
  "a user's tap is on the network": always("rules/reach.ts", "!topology.foreign.has(inode)"),
  "a nested cluster is on the network": always("rules/reach.ts", "ends.some(isBridgedOn)"),
};

const VISIBILITY = {
  "a caller under another PID 1 sees all": always("rules/visibility.ts", "recorded.init === self.init"),
  "a caller in another host netns sees all": never("rules/visibility.ts", "recorded.hostNetns !== self.hostNetns"),
  "a caller that cannot see its own netns sees all": [["rules/visibility.ts", "return isBlind ?", "return false ?"]],
  "a container is the node if its ADD comes first": always("rules/visibility.ts", "!place.isContainer"),
};

const SIGNS = {
  "a thread in the netns is no owner": [["rules/signs.ts", "threadSign(index.namespaces.get(inode)?.pid)", "NO"]],
  "a running plugin is no owner": [["rules/owner-signs.ts", "if (plugin) return", "if (false) return"]],
  "a cgroup shows no owner": [["rules/owner-signs.ts", "of idsIn(cgroup)", "of []"]],
  "a shim with a child is no owner": never("rules/owner-signs.ts", "parents.has(pid)"),
  "a failed scan shows that nothing is there": [
    ["rules/signs.ts", "problemSign(view.processProblem ??", "problemSign(undefined ??"],
    ["rules/owner-signs.ts", "problemSign(view.holderProblem)", "NO"],
  ],
  "a reused inode number keeps the dead": [["rules/signs.ts", "isFound && isInodeReused(", "false && isInodeReused("]],
  "a stranger's netns passes for one whose interface is known": [
    ["rules/signs.ts", "if (isInterfaceKnown &&", "if (false &&"],
  ],
  "a veth is known by its name": [["rules/wire-signs.ts", "!isAnothers(link)", "true"]],
  "the grace period runs during a suspend": [["rules/starting.ts", "view.awake - awake", "Infinity"]],
  "a netns that carries the address is ignored, and the link not asked": [
    ...never("rules/wire-signs.ts", "carrier !== undefined"),
    ...TRACELESS_IS_NOT_ASKED,
  ],
  "a sandbox's own veth is ignored": [["rules/wire-signs.ts", "if (veth) return", "if (false) return"]],
  "a sandbox's own interface is ignored": [["rules/wire-signs.ts", "if (own) return", "if (false) return"]],
  "a veth that leads out of sight is ignored": always("rules/wire-signs.ts", "!untraced"),
  "an uplink may be any later sandbox's veth": always("rules/wire-signs.ts", "since > (addedAt(lease) ?? -Infinity)"),
  "a failed tool shows that no link is there": [
    ["rules/wire-signs.ts", "problemSign(index.view.wireProblem)", "problemSign(undefined)"],
  ],
};

const RUNTIMES = {
  "any runtime answers for the one that is down": [
    [
      "sweep/observe/runtimes.ts",
      "const process = this.listenerAt(socket);",
      "const process = this.listenerAt(socket);\nif (!process) return undefined;",
    ],
    ["sweep/observe/runtimes.ts", "problem !== undefined || listings.length === 0", "listings.length === 0"],
  ],
  "a runtime in a pod, or a user's, is the node's": [["sweep/observe/runtimes.ts", "isOfNode && !plugin", "!plugin"]],
};

const PROBE = {
  "a macvlan is freed without a probe": [["rules/questions.ts", "if (lacksHostEnd(wiring) &&", "if (false &&"]],
  "a macvlan's deleted lease is forgotten without a probe": [
    ["rules/questions.ts", "(seemsGone || !lease.file)", "seemsGone"],
  ],
  "a lease with no trace is freed without a probe": TRACELESS_IS_NOT_ASKED,
  "a macvlan that has left every path is overlooked": [["rules/inventory.ts", " || lacksHostEnd(view.wiring);", ";"]],
  "only an ADD knows the wiring": [
    ["sweep/observe/observe.ts", "network.wiring ??", '(caller.kind === "add" ? network.wiring : undefined) ??'],
  ],
  "a probe that fails counts as silence": [
    ["rules/signs.ts", '"failed") return unseen(problem)', '"failed") return wire'],
  ],
  "a link that cannot be asked counts as silent": [
    ["rules/signs.ts", "if (isFromOtherBoot) return wire;", "return wire;"],
  ],
  "another boot ID is never another machine": never("rules/questions.ts", "isSharedLink(index, observed)"),
  "an ADD in another host netns does not wait for the inventory": never("ipam/allocate.ts", "knowledge.isOffLink"),
  "a cache entry guards nothing from another host netns": always(
    "rules/inventory.ts",
    "view.self.hostNetns === view.node.hostNetns",
  ),
  "a lease with a damaged record passes for the ADD's own": [
    ["ipam/request.ts", "...leasesOnDisk(session, attachment)", ""],
  ],
  "an inventory does not probe": [["rules/inventory.ts", "vacant = asksRange", "vacant = false"]],
  "an inventory overlooks a pod with its own stack": [
    ["sweep/observe/survey.ts", "const found = ", "const found = true ? undefined : "],
  ],
  "proxy ARP is believed": always("host/net/probe.ts", "!proxies.has(mac)"),
  'probe: "always" does not ask': always("ipam/hand-over.ts", 'mode === "doubt"'),
  "an ADD that comes before the inventory does not ask": [
    ["ipam/hand-over.ts", "isInDoubt = lacksInventory ||", "isInDoubt ="],
  ],
  "an ADD that cannot ask does not wait for the inventory": [
    ["ipam/hand-over.ts", "if (lacksInventory &&", "if (false &&"],
  ],
  "another network's lease casts no doubt": never("ipam/hand-over.ts", "elsewhere.length > 0"),
  "release does not ask the link": never("operator/release-by-hand.ts", "answered.length > 0"),
};

const ALLOCATION = {
  "addresses in use with no lease are handed out": [["ipam/claim.ts", "used.has(address) || ", ""]],
  "an ADD needs the side store": always("ipam/allocate.ts", "toFailure(error).code !== ErrorCode.io"),
  "a DEL needs the side store": always("ipam/release.ts", "code === ErrorCode.tryAgain"),
  "a failed sweep fails the ADD": [
    [
      "ipam/sweeps.ts",
      "if (this.result?.error)",
      "if (this.result?.error) throw toError(this.result.error);\nif (false)",
    ],
  ],
  "an ADD waits for the end of its sweep": [["ipam/sweeps.ts", "this.latest.ended, patience", "this.latest.ended"]],
  "an ADD is refused after a sweep that freed something": [
    ["ipam/refusal.ts", "(!hasChanged || sweeps.isExhausted)", "true"],
  ],
  "an ADD is refused when its sweeper is killed": always("ipam/refusal.ts", "error.code !== ErrorCode.tryAgain"),
  "a sweep that has stalled is left to itself": always("store/running-sweep.ts", "!isOwnerStalled(sweepLock, owner)"),
  "a late DEL frees a sandbox whose address is off its interface": never("ipam/release.ts", "name === ifname"),
  "an address that is set aside goes to any pod": [["core/plan.ts", "withheldSpans(network)", "network.exclude"]],
  "a late DEL frees the lease of an ID that came back": never(
    "ipam/release.ts",
    "namesAnotherNetns(session, lease, netnsPath)",
  ),
};

const FREEING = {
  "ghosts are not fenced": always("sweep/fence.ts", "ghosts.length === 0"),
  "there is no second look before fencing": never("sweep/fence.ts", 'owner.seen !== "no"'),
  "a fence deletes a veth by its name": [
    [
      "sweep/fence.ts",
      "of veths.filter((each) => isAmong(present, each))",
      "of present.filter((link) => veths.some(({ name }) => name === link.name))",
    ],
  ],
  "a sweep does not look again when the evidence changes": never("sweep/sweep.ts", "last.ledger.hasEvidenceChanged"),
  "one sandbox that cannot be torn down ends the sweep": always("sweep/ledger.ts", "error instanceof LockLost"),
  "a lease is freed though its host port stays": never("sweep/teardown.ts", 'del.type === "portmap"'),
  "a host port with no cache entry stays": [
    ["sweep/teardown.ts", "return !cache || (", "return cache !== undefined && ("],
  ],
  "a host port that the runtime made stays": [["sweep/teardown.ts", "mayBeCrio = record.cri", "mayBeCrio = false"]],
  "a lease is freed though it changed since its verdict": always("sweep/hold.ts", "isUnchanged(store, each.lease)"),
  "the cache entry of a pod that only answers is cleared": [["rules/plan.ts", "return mayAnswer ?", "return false ?"]],
  "a sweep holds no container": [["sweep/hold.ts", "containers: leases.map(", "containers: [].map("]],
  "a sweep takes the rules of an ID that came back": never(
    "sweep/teardown.ts",
    "cameBack.has(target.lease.containerId)",
  ),
  "a lookalike passes for the recorded lease": [
    ["store/transaction.ts", "nlink !== 1", "nlink !== 0"],
    [
      "store/store.ts",
      'recordedInode === file.inode && (owner.containerId === "" || isSameOwner(owner, record))',
      "true",
    ],
  ],
};

export const MUTANTS = {
  ...VERDICT,
  ...ACTION,
  ...REACH,
  ...VISIBILITY,
  ...SIGNS,
  ...RUNTIMES,
  ...PROBE,
  ...ALLOCATION,
  ...FREEING,
};
