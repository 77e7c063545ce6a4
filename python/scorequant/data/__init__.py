"""What users pass: samples, criteria and tables."""
