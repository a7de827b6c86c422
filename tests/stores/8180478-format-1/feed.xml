<?xml version="1.0" encoding="utf-8"?>
<!-- generation 115 -->
<feed xmlns="http://www.w3.org/2005/Atom">
<id>urn:nightwheel:5b9312be6693</id>
<title>Demo nightlies</title>
<author><name>Demo nightlies</name></author>
<updated>2027-01-01T23:14:39.928Z</updated>
<link href="index.html"/>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-22</id>
<title>2026-06-22: unfinished</title>
<updated>2027-01-01T23:14:39.857Z</updated>
<link href="nights/2026-06-22/index.html"/>
<summary>0 files; 0 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-20</id>
<title>2026-06-20: unfinished, partly yanked</title>
<updated>2027-01-01T23:14:39.753Z</updated>
<link href="nights/2026-06-20/index.html"/>
<summary>4 files; 0 of 0 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-19</id>
<title>2026-06-19: complete</title>
<updated>2027-01-01T23:14:39.253Z</updated>
<link href="nights/2026-06-19/index.html"/>
<summary>8 files; 0 of 0 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-18</id>
<title>2026-06-18: unfinished</title>
<updated>2027-01-01T23:14:38.862Z</updated>
<link href="nights/2026-06-18/index.html"/>
<summary>8 files; 0 of 0 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-17</id>
<title>2026-06-17: unfinished</title>
<updated>2027-01-01T23:14:38.471Z</updated>
<link href="nights/2026-06-17/index.html"/>
<summary>3 files; 0 of 0 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-16</id>
<title>2026-06-16: unfinished</title>
<updated>2027-01-01T23:14:38.059Z</updated>
<link href="nights/2026-06-16/index.html"/>
<summary>4 files; 0 of 0 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-15</id>
<title>2026-06-15: failed</title>
<updated>2027-01-01T23:14:37.809Z</updated>
<link href="nights/2026-06-15/index.html"/>
<summary>1 files; 1 of 1 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-14</id>
<title>2026-06-14: unfinished</title>
<updated>2027-01-01T23:14:37.673Z</updated>
<link href="nights/2026-06-14/index.html"/>
<summary>1 files; 0 of 0 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-13</id>
<title>2026-06-13: unfinished</title>
<updated>2027-01-01T23:14:37.616Z</updated>
<link href="nights/2026-06-13/index.html"/>
<summary>4 files; 0 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-12</id>
<title>2026-06-12: failed</title>
<updated>2027-01-01T23:14:37.217Z</updated>
<link href="nights/2026-06-12/index.html"/>
<summary>2 files; 0 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-11</id>
<title>2026-06-11: failed</title>
<updated>2027-01-01T23:14:36.968Z</updated>
<link href="nights/2026-06-11/index.html"/>
<summary>3 files; 0 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-09</id>
<title>2026-06-09: unfinished</title>
<updated>2027-01-01T23:14:33.570Z</updated>
<link href="nights/2026-06-09/index.html"/>
<summary>0 files; 0 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-08</id>
<title>2026-06-08: complete</title>
<updated>2027-01-01T23:14:33.421Z</updated>
<link href="nights/2026-06-08/index.html"/>
<summary>6 files; 0 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-07</id>
<title>2026-06-07: complete</title>
<updated>2027-01-01T23:14:32.759Z</updated>
<link href="nights/2026-06-07/index.html"/>
<summary>7 files; 0 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-06</id>
<title>2026-06-06: complete</title>
<updated>2027-01-01T23:14:32.224Z</updated>
<link href="nights/2026-06-06/index.html"/>
<summary>5 files; 0 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-05</id>
<title>2026-06-05: complete</title>
<updated>2027-01-01T23:14:31.583Z</updated>
<link href="nights/2026-06-05/index.html"/>
<summary>5 files; 0 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-04</id>
<title>2026-06-04: failed</title>
<updated>2027-01-01T23:14:30.968Z</updated>
<link href="nights/2026-06-04/index.html"/>
<summary>0 files; 2 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-03</id>
<title>2026-06-03: complete</title>
<updated>2027-01-01T23:14:29.769Z</updated>
<link href="nights/2026-06-03/index.html"/>
<summary>0 files; 0 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-02</id>
<title>2026-06-02: complete</title>
<updated>2027-01-01T23:14:29.598Z</updated>
<link href="nights/2026-06-02/index.html"/>
<summary>3 files; 0 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-06-01</id>
<title>2026-06-01: unfinished</title>
<updated>2027-01-01T23:14:29.303Z</updated>
<link href="nights/2026-06-01/index.html"/>
<summary>6 files; 0 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-05-29</id>
<title>2026-05-29: complete</title>
<updated>2027-01-01T23:14:28.859Z</updated>
<link href="nights/2026-05-29/index.html"/>
<summary>2 files; 0 of 0 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-05-28</id>
<title>2026-05-28: complete</title>
<updated>2027-01-01T23:14:28.648Z</updated>
<link href="nights/2026-05-28/index.html"/>
<summary>2 files; 0 of 0 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:5b9312be6693:2026-05-26</id>
<title>2026-05-26: trimmed</title>
<updated>2027-01-01T23:14:39.928Z</updated>
<link href="nights/2026-05-26/index.html"/>
<summary>1 files; 0 of 0 jobs failed.</summary>
</entry>
</feed>