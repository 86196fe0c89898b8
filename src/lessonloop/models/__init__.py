"""Language models, behind `core.model.Model`."""
