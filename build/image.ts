// One OCI archive for all of a release's architectures, made from its portable archives.
// Usage: node build/image.ts [FOLDER]
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { gzipSync } from "node:zlib";
import { ONLY_WHERE_NEEDED } from "../src/host/portable.ts";
import { ARCHITECTURES, portableName, type Architecture } from "./architectures.ts";
import { assembleImageFiles, ENTRYPOINT } from "./release/image-files.ts";
import { imageRepository } from "./release/image-name.ts";
import { IMAGE_ARCHIVE, releaseFolder, sha256, TAR_FLAGS, writeChecksums } from "./release/folder.ts";
import { scratchFolder } from "./scratch.ts";
import { nameBuild } from "./version.ts";

interface Descriptor {
  readonly mediaType: string;
  readonly digest: string;
  readonly size: number;
}

const OCI = "application/vnd.oci.image";
const [INDEX, MANIFEST] = [`${OCI}.index.v1+json`, `${OCI}.manifest.v1+json`];

const release = releaseFolder(process.argv[2]);
const architectures = ARCHITECTURES.filter((each) => fs.existsSync(path.join(release, portableName(each))));
if (architectures.length === 0) {
  throw new Error(`there is no portable archive in ${release}; build the release on Debian`);
}
const { version } = nameBuild();
const layout = scratchFolder();

function addBlob(mediaType: string, content: Buffer | object): Descriptor {
  const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
  const hash = sha256(bytes);
  fs.mkdirSync(path.join(layout, "blobs/sha256"), { recursive: true });
  fs.writeFileSync(path.join(layout, "blobs/sha256", hash), bytes);
  return { mediaType, digest: `sha256:${hash}`, size: bytes.length };
}

function addImage(architecture: Architecture): Descriptor & { platform: object } {
  const files = assembleImageFiles(path.join(release, portableName(architecture)));
  const layer = execFileSync("tar", ["-c", ...TAR_FLAGS, "-C", files, "."], { maxBuffer: 2 ** 30 });
  const platform = { architecture: architecture.debian, os: "linux" };
  const config = addBlob(`${OCI}.config.v1+json`, {
    ...platform,
    config: {
      Entrypoint: [ENTRYPOINT],
      Env: ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", `${ONLY_WHERE_NEEDED}=1`],
      Labels: { "org.opencontainers.image.title": "host-local-gc", "org.opencontainers.image.version": version },
    },
    rootfs: { type: "layers", diff_ids: [`sha256:${sha256(layer)}`] },
  });
  const layers = [addBlob(`${OCI}.layer.v1.tar+gzip`, gzipSync(layer))];
  return { ...addBlob(MANIFEST, { schemaVersion: 2, mediaType: MANIFEST, config, layers }), platform };
}

const name = `${imageRepository()}:${version}`;
const image = addBlob(INDEX, { schemaVersion: 2, mediaType: INDEX, manifests: architectures.map(addImage) });
const annotations = { "io.containerd.image.name": name, "org.opencontainers.image.ref.name": name };
const index = { schemaVersion: 2, mediaType: INDEX, manifests: [{ ...image, annotations }] };
fs.writeFileSync(path.join(layout, "index.json"), JSON.stringify(index));
fs.writeFileSync(path.join(layout, "oci-layout"), JSON.stringify({ imageLayoutVersion: "1.0.0" }));

const archive = path.join(release, IMAGE_ARCHIVE);
execFileSync("tar", ["-cf", archive, ...TAR_FLAGS, "-C", layout, "oci-layout", "index.json", "blobs"]);
writeChecksums(release);
console.log(
  `built ${path.relative(".", archive)}, which holds ${name} for ${architectures.map((each) => each.name).join(" and ")}`,
);
