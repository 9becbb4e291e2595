"""What repeats can show: where their number was fixed beforehand, and where it was not."""
