"""The hospital: it holds the patients' data, and answers through the gate."""
