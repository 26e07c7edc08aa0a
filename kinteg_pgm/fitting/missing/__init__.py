"""Records with missing values, fitted by their observed-data likelihood."""
