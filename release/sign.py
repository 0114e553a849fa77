"""Signs a release with cosign."""

from pathlib import Path

from programs import output_of
from publish import Published


def sign(published: Published, sboms: dict[str, Path], checksums: Path, key: str | None) -> None:
    """Signs the image, the chart and the checksums, and attaches each architecture's SBOM.

    With no key, cosign signs as the CI job, and records that in Sigstore's public transparency
    log. With a key it contacts no part of Sigstore, so that a private build stays private.
    """
    how = ["--yes"]
    if key:
        how += ["--key", key, "--use-signing-config=false", "--tlog-upload=false"]
    output_of("cosign", "sign", *how, "--recursive", published.image)
    output_of("cosign", "sign", *how, published.chart)
    for architecture, sbom in sboms.items():
        platform = f"--platform=linux/{architecture}"
        image = output_of("crane", "digest", "--full-ref", platform, published.image)
        output_of("cosign", "attest", *how, "--type=cyclonedx", "--predicate", sbom, image)
    output_of("cosign", "sign-blob", *how, "--bundle", f"{checksums}.sigstore.json", checksums)
