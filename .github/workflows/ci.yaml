name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - uses: Swatinem/rust-cache@v2
      # The tests install etcd, kube-apiserver, kubectl and helm with it.
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
      - name: Run the tests on a real node, which need root
        run: |
          # The runner has containerd and runc already, from Docker's own packages.
          grep -vx -e containerd -e runc tests/e2e/support/node-packages.txt | xargs sudo apt-get install -y --no-install-recommends
          sudo --preserve-env env "PATH=$PATH" cargo test --test e2e node::

  version:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag is the version of the crate and the chart
        id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" charts/kubechore/Chart.yaml
          grep -Fx "appVersion: $version" charts/kubechore/Chart.yaml
          echo "version=$version" >> "$GITHUB_OUTPUT"
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_OUTPUT"

  binaries:
    needs: version
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked
      - run: tar -czf "kubechore-${{ matrix.platform }}.tar.gz" LICENSE -C target/release kubechore
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.platform }}
          path: kubechore-*.tar.gz

  images:
    needs: version
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      TAG: ${{ needs.version.outputs.image }}:${{ needs.version.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag "$TAG" .
      - run: docker run --rm --read-only --cap-drop ALL "$TAG" next @daily --time-zone Europe/Berlin
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN" && docker push "$TAG"
        env:
          GH_TOKEN: ${{ github.token }}

  release:
    needs: [version, binaries, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      IMAGE: ${{ needs.version.outputs.image }}
      VERSION: ${{ needs.version.outputs.version }}
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v5
        with:
          pattern: binary-*
          merge-multiple: true
          path: dist
      - name: Publish the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
      - name: Publish the chart
        run: |
          sed -i "s|^  repository: kubechore$|  repository: $IMAGE|" charts/kubechore/values.yaml
          helm package charts/kubechore --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm push "dist/kubechore-$VERSION.tgz" "oci://${IMAGE%/*}/charts"
      - name: Publish the binaries
        working-directory: dist
        run: |
          sha256sum kubechore-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes kubechore-* SHA256SUMS
