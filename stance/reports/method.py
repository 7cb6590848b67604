"""The paragraph on the method, for a paper. It says what was done with this very data."""

from typing import NamedTuple

from stance.findings.advice import Finding
from stance.reports.markup import Markup, section, tag

DSL = (
    "Egami, N., Hinck, M., Stewart, B. M. and Wei, H. (2023). Using imperfect surrogates for downstream inference: "
    "design-based supervised learning for social science applications of large language models. NeurIPS 36."
)
PPI = (
    "Angelopoulos, A. N., Duchi, J. C. and Zrnic, T. (2023). PPI++: efficient prediction-powered inference. "
    "arXiv:2311.01453."
)
BELL = (
    "Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in standard errors for linear regression with multi-"
    "stage samples. Survey Methodology 28(2), 169-181."
)
FIRTH = "Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika 80(1), 27-38."
CROSS = "Zrnic, T. and Candès, E. J. (2024). Cross-prediction-powered inference. PNAS 121(15)."


class Method(NamedTuple):
    """Of a regression."""

    logistic: bool
    cluster: str | None


def method_paragraph(finding: Finding, regression: Method | None = None) -> str:
    sentences = [f"A model labelled all {finding.documents:,} rows, and people voted on {finding.checked:,} of them."]
    if finding.checked < finding.documents:
        by = " and ".join(dict.fromkeys(name for frame in finding.frames for name in frame.by))
        drawn = f"Those were drawn at random{f' within each {by}' if by else ''}, with known chances."
        sentences += [
            drawn if finding.frames else "Those are assumed to be a random sample.",
            "We used design-based supervised learning (Egami et al., 2023): to each row's prediction it adds each "
            "checked row's error over its chance of being drawn, so that the model's errors do not bias the estimate.",
            "The predictions' weight was fitted to the checked rows, as in PPI++ (Angelopoulos, Duchi and Zrnic, 2023)."
            if finding.uses_model
            else "The predictions were given no weight, because the model may have learnt from checked rows.",
        ]
    if finding.first_votes:
        counted = f"{finding.first_votes} votes" if finding.first_votes > 1 else "vote"
        sentences.append(f"Each row counts with its first {counted}, since not all rows got further ones.")
    if finding.passed_over:
        sentences.append(
            f"Another {finding.passed_over:,} rows of the sample got no vote, and the intervals are widened to hold "
            "any votes that they could have had."
        )
    if regression is None:
        sentences.append(
            "A share is the mean share of votes in this corpus. Its 95% interval allows for the rows that were not "
            "checked, and for skew as Wilson's does."
        )
    else:
        kind = "logistic regression" if regression.logistic else "least squares"
        errors = f"clustered by {regression.cluster}" if regression.cluster else "robust to unequal variance"
        sentences.append(
            f"The label's share of each row's votes was fitted by {kind}. Standard errors treat the corpus "
            f"as a sample, "
            f"include the doubt from unchecked rows, and are {errors}; 95% intervals and p-values have Bell and "
            "McCaffrey's (2002) correction for small samples."
        )
    if finding.is_penalised:
        sentences.append("Where that fit had no finite solution, Firth's (1993) was made on the checked rows alone.")
    return " ".join(sentences)


def method_section(finding: Finding, regression: Method | None = None) -> Markup:
    cited = ([PPI] * finding.uses_model + [DSL]) * (finding.checked < finding.documents) + [BELL] * bool(regression)
    cited += [FIRTH] * finding.is_penalised
    return section(
        "The method",
        f"Ready for a paper. Add the model and who voted. If it was cross-fitted, also cite {CROSS}",
        tag("p", method_paragraph(finding, regression)),
        tag("ul", *(tag("li", reference) for reference in sorted(cited)), class_="note"),
    )


def remarks(finding: Finding) -> list[Markup]:
    return [tag("p", tag("b", f"{line}.")) for line in finding.cautions] + [tag("p", finding.halving)]
