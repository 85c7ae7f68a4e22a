% Rules that hold by definition or by common sense. Their weights are guesses, not measurements:
% `docrule kbp learn` mines weighted rules from a graph, and `docrule kbp fit` measures any rule.

% The same fact from the other side.
0.95::'per:spouse'(A,B) :- 'per:spouse'(B,A).
0.95::'per:siblings'(A,B) :- 'per:siblings'(B,A).
0.95::'per:other_family'(A,B) :- 'per:other_family'(B,A).
0.95::'per:parents'(A,B) :- 'per:children'(B,A).
0.95::'per:children'(A,B) :- 'per:parents'(B,A).
0.95::'org:parents'(A,B) :- 'org:subsidiaries'(B,A).
0.95::'org:subsidiaries'(A,B) :- 'org:parents'(B,A).
0.95::'org:members'(A,B) :- 'org:member_of'(B,A).
0.95::'org:member_of'(A,B) :- 'org:members'(B,A).
0.95::'per:employee_or_member_of'(A,B) :- 'org:top_members_employees'(B,A).

% Families.
0.8::'per:siblings'(A,B) :- 'per:parents'(A,C), 'per:children'(C,B), A \= B.
0.8::'per:parents'(A,B) :- 'per:siblings'(A,C), 'per:parents'(C,B), A \= B.
0.7::'per:spouse'(A,B) :- 'per:children'(A,C), 'per:parents'(C,B), A \= B.
0.6::'per:children'(A,B) :- 'per:spouse'(A,C), 'per:children'(C,B), A \= B.
0.9::'per:other_family'(A,B) :- 'per:parents'(A,C), 'per:parents'(C,B), A \= B.

% A place is in a larger place.
0.9::'per:stateorprovince_of_birth'(A,B) :- 'per:city_of_birth'(A,C), 'gpe:state'(C,B).
0.9::'per:country_of_birth'(A,B) :- 'per:city_of_birth'(A,C), 'gpe:country'(C,B).
0.9::'per:country_of_birth'(A,B) :- 'per:stateorprovince_of_birth'(A,C), 'gpe:country'(C,B).
0.9::'per:stateorprovince_of_death'(A,B) :- 'per:city_of_death'(A,C), 'gpe:state'(C,B).
0.9::'per:country_of_death'(A,B) :- 'per:city_of_death'(A,C), 'gpe:country'(C,B).
0.9::'per:country_of_death'(A,B) :- 'per:stateorprovince_of_death'(A,C), 'gpe:country'(C,B).
0.9::'per:statesorprovinces_of_residence'(A,B) :- 'per:cities_of_residence'(A,C), 'gpe:state'(C,B).
0.9::'per:countries_of_residence'(A,B) :- 'per:cities_of_residence'(A,C), 'gpe:country'(C,B).
0.9::'per:countries_of_residence'(A,B) :- 'per:statesorprovinces_of_residence'(A,C), 'gpe:country'(C,B).
0.9::'org:stateorprovince_of_headquarters'(A,B) :- 'org:city_of_headquarters'(A,C), 'gpe:state'(C,B).
0.9::'org:country_of_headquarters'(A,B) :- 'org:city_of_headquarters'(A,C), 'gpe:country'(C,B).
0.9::'org:country_of_headquarters'(A,B) :- 'org:stateorprovince_of_headquarters'(A,C), 'gpe:country'(C,B).

% People tend to live where they come from, and to die where they live.
0.6::'per:cities_of_residence'(A,B) :- 'per:city_of_birth'(A,B).
0.6::'per:cities_of_residence'(A,B) :- 'per:city_of_death'(A,B).
0.4::'per:city_of_death'(A,B) :- 'per:cities_of_residence'(A,B).
0.6::'per:statesorprovinces_of_residence'(A,B) :- 'per:stateorprovince_of_birth'(A,B).
0.6::'per:statesorprovinces_of_residence'(A,B) :- 'per:stateorprovince_of_death'(A,B).
0.4::'per:stateorprovince_of_death'(A,B) :- 'per:statesorprovinces_of_residence'(A,B).
0.6::'per:countries_of_residence'(A,B) :- 'per:country_of_birth'(A,B).
0.6::'per:countries_of_residence'(A,B) :- 'per:country_of_death'(A,B).
0.4::'per:country_of_death'(A,B) :- 'per:countries_of_residence'(A,B).
0.7::'per:countries_of_residence'(A,B) :- 'per:origin'(A,C), 'gpe:homeland'(C,B).
0.7::'per:origin'(A,B) :- 'per:country_of_birth'(A,C), 'gpe:nationality'(C,B).
0.4::'per:origin'(A,B) :- 'per:countries_of_residence'(A,C), 'gpe:nationality'(C,B).

% Organizations.
0.4::'org:top_members_employees'(A,B) :- 'org:founded_by'(A,B).
0.4::'org:country_of_headquarters'(A,B) :- 'org:parents'(A,C), 'org:country_of_headquarters'(C,B), A \= B.
