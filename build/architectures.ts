// The processors that a release is for, under the name that each tool gives them.
export interface Architecture {
  /** Node's name, which the release's files carry. */
  readonly name: "x64" | "arm64";
  /** Debian's and OCI's. */
  readonly debian: string;
  /** The kernel's and QEMU's. */
  readonly machine: string;
  /** `e_machine` in an ELF header. */
  readonly elf: number;
  /** The file name of glibc's dynamic loader. */
  readonly loader: string;
}

export const ARCHITECTURES: readonly Architecture[] = [
  { name: "x64", debian: "amd64", machine: "x86_64", elf: 62, loader: "ld-linux-x86-64.so.2" },
  { name: "arm64", debian: "arm64", machine: "aarch64", elf: 183, loader: "ld-linux-aarch64.so.1" },
];

export function ownArchitecture(): Architecture {
  const own = ARCHITECTURES.find(({ name }) => name === process.arch);
  if (!own) throw new Error(`the build needs x64 or arm64, and this machine is ${process.arch}`);
  return own;
}

export const executableName = ({ name }: Architecture): string => `host-local-gc-linux-${name}`;
export const debName = ({ debian }: Architecture): string => `host-local-gc_${debian}.deb`;
export const portableName = (architecture: Architecture): string => `${executableName(architecture)}-portable.tar.gz`;
