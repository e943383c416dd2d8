name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  # GitHub's own. It takes the repository's name in lower case.
  REGISTRY: ghcr.io

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The tests need root, Debian's apt, and namespaces of their own. They mount overlays from /tmp, which therefore
    # cannot be on the container's own overlay.
    container:
      image: node:20-bookworm
      options: --privileged --init --volume /tmp
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends iproute2
      # Ubuntu restricts them for the whole runner, containers included, and some tests act as a user who has one.
      - name: Allow unprivileged user namespaces
        run: echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
      - uses: actions/checkout@v4
        with:
          # The upgrade tests build the earlier releases from their commits.
          fetch-depth: 0
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run

  # The runner is the throwaway node. No release waits for this job until it has been seen to pass.
  acceptance:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        platform: [microk8s, k3s]
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: npm run build
      - name: Install the last microk8s that leaks on a stop, and put it on flannel
        if: matrix.platform == 'microk8s'
        run: |
          sudo snap install microk8s --classic --channel=1.34/stable
          sudo microk8s status --wait-ready --timeout 300
          sudo microk8s disable ha-cluster --force
      - name: Install k3s
        if: matrix.platform == 'k3s'
        run: |
          curl --fail --silent --show-error --location --output "$RUNNER_TEMP/install-k3s.sh" https://get.k3s.io
          sudo sh "$RUNNER_TEMP/install-k3s.sh" --disable=traefik
      - run: sudo test/acceptance/run --this-node-is-throwaway "$PLATFORM" dist/host-local-gc

  build:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    container: node:20-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Build, for the image that the next job pushes
        shell: bash
        run: HOST_LOCAL_GC_IMAGE="$REGISTRY/${GITHUB_REPOSITORY,,}" npm run image
      - name: Check that the build has the tag's version
        run: test "$GITHUB_REF_NAME" = "v$(dist/release/host-local-gc-linux-x64 --version | cut -d ' ' -f 2)"
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: dist/release
          if-no-files-found: error

  # Apart from the build, so that no dependency's code runs with a token that can write.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - run: sha256sum --check SHA256SUMS
      - uses: actions/attest-build-provenance@v3
        with:
          subject-checksums: SHA256SUMS
      - name: Push the image and the chart
        id: push
        run: |
          version=${GITHUB_REF_NAME#v}
          image=$REGISTRY/${GITHUB_REPOSITORY,,}
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          skopeo copy --all --preserve-digests --digestfile "$RUNNER_TEMP/digest" \
            oci-archive:host-local-gc-image.tar "docker://$image:$version"
          helm push host-local-gc-chart.tgz "oci://$image/charts"
          echo "image=$image" >>"$GITHUB_OUTPUT"
          echo "digest=$(cat "$RUNNER_TEMP/digest")" >>"$GITHUB_OUTPUT"
        env:
          TOKEN: ${{ github.token }}
      - uses: actions/attest-build-provenance@v3
        with:
          subject-name: ${{ steps.push.outputs.image }}
          subject-digest: ${{ steps.push.outputs.digest }}
          push-to-registry: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
