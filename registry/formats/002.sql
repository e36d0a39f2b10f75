-- Format 2. Each fit names its model. Columns that it adds are NULL in the rows of format 1.

CREATE TABLE stored_structures (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    structure VARCHAR, model_text VARCHAR
);
CREATE TABLE stored_subject_facts (
    run_id VARCHAR, link BIGINT, place BIGINT, seal BIGINT,
    name VARCHAR, value VARCHAR
);

ALTER TABLE stored_fits ADD COLUMN variant VARCHAR;
ALTER TABLE stored_fits ADD COLUMN structure VARCHAR;
ALTER TABLE stored_fits ADD COLUMN terms MAP(VARCHAR, VARCHAR);
ALTER TABLE stored_fits ADD COLUMN edits MAP(VARCHAR, VARCHAR);
ALTER TABLE stored_fits ADD COLUMN undetermined VARCHAR[];
ALTER TABLE stored_fits ADD COLUMN n_other BIGINT;
ALTER TABLE stored_candidates ADD COLUMN edits MAP(VARCHAR, VARCHAR);
ALTER TABLE stored_decisions ADD COLUMN edits MAP(VARCHAR, VARCHAR);
ALTER TABLE stored_parameters ADD COLUMN method VARCHAR;
ALTER TABLE stored_parameters ADD COLUMN adjusted DOUBLE;
ALTER TABLE stored_parameters ADD COLUMN adjusted_lower DOUBLE;
ALTER TABLE stored_parameters ADD COLUMN adjusted_upper DOUBLE;
