"""LightningModules: a model, a loss, metrics and predictions for each kind of target."""

from evenfeed._lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "audio.captioning": ["AudioCaptioning"],
        "base": ["Task"],
        "checkpoints": ["Checkpoints"],
        "events.jet_tagging": ["JetTagging"],
        "patients.disease_characterization": ["DiseaseCharacterization"],
        "patients.gene_discovery": ["CausalGeneDiscovery"],
        "patients.link_prediction": ["LinkPrediction"],
        "patients.patients_like_me": ["PatientsLikeMe"],
        "predictions": ["PredictionWriter"],
        "proteins.contact_prediction": ["ContactPrediction"],
        "proteins.embedding": ["Embedding"],
        "proteins.language_modeling": ["LanguageModeling", "MaskedLanguageModeling"],
        "proteins.residue_classification": ["ResidueClassification"],
        "proteins.sequence_classification": ["SequenceClassification"],
        "proteins.sequence_regression": ["SequenceRegression"],
        "proteins.trrosetta": ["TRRosetta"],
    },
)
